"""Generate fictional CPFs, phone numbers and e-mail addresses, independently of the PII masking code."""

import re
import string
from dataclasses import dataclass


@dataclass(frozen=True)
class PiiValue:
    formatted: str
    normalized: str  # The identifying substring of the PII value, as `normalize_text` returns it.


def normalize_text(text):
    return re.sub(r"[^0-9A-Z\n]", "", text.upper())


def generate_word(rng):
    return "".join(rng.choices(string.ascii_uppercase, k=12))


def fill_template(template, digits):
    return template.replace("#", "{}").format(*digits)


def generate_cpf(rng):
    digits = rng.choices(range(10), k=9)
    for _ in range(2):
        remainder = sum(digit * weight for weight, digit in enumerate(reversed(digits), 2)) % 11
        digits.append(0 if remainder < 2 else 11 - remainder)
    separators = rng.choices(["", ".", "-", " ", "/", ",", "_", ". ", " - "], k=3)
    template = rng.choice(
        ["###{}###{}###{}##".format(*separators)] * 3 + ["###########", "0###########", " ".join("#" * 11)]
    )
    return PiiValue(
        rng.choice(["", "CPF ", "CPF:", "CPF"]) + fill_template(template, digits), "".join(map(str, digits))
    )


def generate_phone(rng):
    area_code = rng.choice(["11", "21", "27", "48", "61", "85"])
    number = rng.choice(["9" + rng.choice("6789"), rng.choice("345")]) + f"{rng.randrange(10**7):07}"
    prefix = rng.choice(["({}) ", "({})", "{} ", "{}-", "{}", "(0{}) ", "0{} ", "+55 {} ", "+55 ({}) ", "55{}"])
    formatted = prefix.format(area_code) + number[:-4] + rng.choice(["-", " ", ".", ""]) + number[-4:]
    return PiiValue(rng.choice(["", "", "FONE ", "TEL.", "WHATS "]) + formatted, area_code + number)


def generate_email(rng):
    name = generate_word(rng)
    formatted = name + rng.choice(["", ".SILVA", "_ME"]) + rng.choice(["@", "@", " @ ", "(AT)", " ARROBA "])
    formatted += rng.choice(["EXAMPLE.COM", "EXAMPLE.COM.BR", "EXAMPLE.ORG"])
    return PiiValue(rng.choice([formatted, formatted.lower()]), name)


def generate_pii_text(rng):
    """Return a text and the one or two PII values that it contains. The text has no other digits."""
    pii_values = [rng.choice([generate_cpf, generate_phone, generate_email])(rng) for _ in range(rng.choice([1, 1, 2]))]
    text = rng.choice([" E ", " OU "]).join(pii_value.formatted for pii_value in pii_values)
    return rng.choice(["", "ANA ", "JOÃO DA SILVA - ", "BOLOS "]) + text + rng.choice(
        ["", " ME", " (CASA)"]
    ), pii_values
