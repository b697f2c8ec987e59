"""Validate, normalize and format CNPJs, CPFs, CNAE codes, CEPs and legal nature codes.

The parsers accept a separator only where the code's mask has one: `-47` and `47-49` are invalid.
"""

import re
from operator import mul

CNPJ_LENGTH, CPF_LENGTH, ROOT_LENGTH = 14, 11, 8
CNAE_SUBCLASS_DIGITS, CEP_DIGITS = 7, 8
# Buckets 0 to 9 hold the CNPJ roots that start with that digit; the last bucket holds those that start with a letter.
BUCKET_COUNT = 11
CNPJ_WEIGHTS = (6, 5, 4, 3, 2, 9, 8, 7, 6, 5, 4, 3, 2)
CPF_WEIGHTS = (11, 10, 9, 8, 7, 6, 5, 4, 3, 2)

CNPJ_PATTERN = re.compile(r"[0-9A-Z]{12}[0-9]{2}")
# Matches a CNAE such as 47.41-5/00, a prefix of a CNAE, or a subclass without its leading zero (1.11-3/01).
CNAE_PATTERN = re.compile(
    r"\d | \d\d (\.?\d (\d ([-./ ]?\d ([-./ ]?\d\d)?)?)?)? | \d \.?\d\d [-./ ]?\d [-./ ]?\d\d", re.ASCII | re.VERBOSE
)
# Matches a CEP such as 29.185-000, a prefix of a CEP, or a CEP without its leading zero (1.001-000).
CEP_PATTERN = re.compile(
    r"\d | \d\d (\.?\d{1,2} | \.?\d{3} ([-. ]?\d{1,3})?)? | \d \.?\d{3} [-. ]\d{3}", re.ASCII | re.VERBOSE
)
# Matches a legal nature code such as 206-2, or a prefix of such a code.
LEGAL_NATURE_PATTERN = re.compile(r"\d{1,3} | \d{3} [-. ]?\d", re.ASCII | re.VERBOSE)

# A mask is a pattern and its replacement, in the syntax that Python and DuckDB share.
CNPJ_MASK = (r"^(..)(...)(...)(....)(..)$", r"\1.\2.\3/\4-\5")
CNAE_MASK = (r"(\d\d)(\d\d)(\d)(\d\d)", r"\1.\2-\3-\4")
CEP_MASK = (r"^(\d{5})(\d{3})$", r"\1-\2")
MASKS_BY_COLUMN = {
    "cnpj_completo": CNPJ_MASK,
    "cnae_principal": CNAE_MASK,
    "cnaes_secundarios": CNAE_MASK,
    "natureza_juridica": (r"^(\d{3})(\d)$", r"\1-\2"),
    "cep": CEP_MASK,
}


def is_valid_cnpj(cnpj: str) -> bool:
    """Return whether `cnpj`, unpunctuated and in upper case, has valid check digits and is not all zeros."""
    return bool(CNPJ_PATTERN.fullmatch(cnpj) and cnpj.strip("0")) and _has_valid_check_digits(cnpj, CNPJ_WEIGHTS)


def is_valid_cpf(cpf: str) -> bool:
    """Return whether `cpf` is 11 unpunctuated digits with valid check digits."""
    return len(cpf) == CPF_LENGTH and cpf.isascii() and cpf.isdigit() and _has_valid_check_digits(cpf, CPF_WEIGHTS)


def get_bucket(root: str) -> int:
    """Return the bucket of `root`, or of a full CNPJ. In SQL, it is the registry's column `fatia`."""
    return int(root[0]) if "0" <= root[:1] <= "9" else BUCKET_COUNT - 1


def parse_cnae(text: str) -> str | None:
    """Return the digits of a CNAE code or prefix, or None if `text` is neither."""
    digits = _extract_digits(CNAE_PATTERN, text)
    # No CNAE level has six digits, so a six-digit code is a subclass without its leading zero.
    return digits.zfill(CNAE_SUBCLASS_DIGITS) if digits and len(digits) == CNAE_SUBCLASS_DIGITS - 1 else digits


def parse_cnae_subclass(text: str) -> str | None:
    """Return the seven digits of a CNAE subclass, or None if `text` is only a prefix or is invalid."""
    return digits if len(digits := parse_cnae(text) or "") == CNAE_SUBCLASS_DIGITS else None


def parse_cep(text: str) -> str | None:
    """Return the digits of a CEP or prefix, or None if `text` is neither."""
    return _extract_digits(CEP_PATTERN, text)


def parse_legal_nature(text: str) -> str | None:
    """Return the digits of a legal nature's code or prefix, or None if `text` is neither."""
    return _extract_digits(LEGAL_NATURE_PATTERN, text)


def format_cnpj(cnpj: str) -> str:
    return re.sub(*CNPJ_MASK, cnpj)


def format_cnae(codes: str) -> str:
    """Punctuate each subclass in `codes`, which is one code or a comma-separated list."""
    return re.sub(*CNAE_MASK, codes)


def format_cep(cep: str) -> str:
    return re.sub(*CEP_MASK, cep)


def _extract_digits(pattern: re.Pattern[str], text: str) -> str | None:
    return re.sub("[^0-9]", "", text) if pattern.fullmatch(text.strip()) else None


def _has_valid_check_digits(number: str, weights: tuple[int, ...]) -> bool:
    values = [ord(character) - ord("0") for character in number]
    return all(
        sum(map(mul, values, weights[-index:], strict=False)) * 10 % 11 % 10 == values[index]
        for index in (len(values) - 2, len(values) - 1)
    )
