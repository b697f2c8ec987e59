"""Score how well a registered name matches a typed one, from 0 to 1. A rare word counts more than a common one."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import pairwise

from rapidfuzz.distance import OSA

from rfb_assets.indexes.name_words import LEGAL_FORMS, STOP_WORDS, split_names

# Each group is a word and its usual abbreviations. Any other abbreviation is matched as a prefix.
ABBREVIATION_GROUPS = """
    COMERCIO COM, COMERCIAL COM COML, INDUSTRIA IND, INDUSTRIAL IND INDL, SERVICOS SERV SERVS, DISTRIBUIDORA DIST DISTR,
    REPRESENTACOES REP REPRES, TRANSPORTES TRANSP, ADMINISTRADORA ADM, ADMINISTRACAO ADM, IMPORTACAO IMP,
    EXPORTACAO EXP, EMPREENDIMENTOS EMPREEND, PARTICIPACOES PART, ASSOCIACAO ASSOC, COOPERATIVA COOP,
    CONSTRUTORA CONST CONSTR, PRODUTOS PROD PRODS, EQUIPAMENTOS EQUIP EQUIPS, MATERIAIS MAT, CONDOMINIO COND,
    ENGENHARIA ENG, BANCO BCO, PECAS PCS, SANTA STA, SANTO STO, SENHORA SRA, DOUTOR DR, JUNIOR JR, IRMAOS IRM"""
_GROUPS = [group.split() for group in ABBREVIATION_GROUPS.split(",")]
EQUIVALENTS = {
    word: frozenset(other for group in _GROUPS if word in group for other in group) for row in _GROUPS for word in row
}
# A minor word is one of these, or follows the legal form or a parenthesis, as in `X LTDA (FILIAL NORTE)`.
MINOR_WORDS = frozenset({"GRUPO", "MATRIZ", "FILIAL", "PARA", "SOCIEDADE", "ANONIMA", "SC"})
MINOR_WEIGHT = 0.1
MIN_RELATIVE_FREQUENCY = 2e-5  # This floor keeps the weights, and so the scores, alike in registries of any size.
MIN_PREFIX_LENGTH, ONE_TYPO_MIN_LENGTH, TWO_TYPOS_MIN_LENGTH = 3, 4, 8
ABBREVIATION_SIMILARITY, PREFIX_SIMILARITY, INITIAL_SIMILARITY, OTHER_NAME_SIMILARITY = 0.97, 0.85, 0.6, 0.9
TYPO_COST = 1.2  # the penalty for one typo, in letters of its word
# The score of a name that has every typed word approaches this value as its other words increase.
PARTIAL_NAME_SCORE = 0.7
REORDERED_FACTOR, OTHER_FIRST_WORD_FACTOR = 0.92, 0.9

type ParsedName = dict[str, float]
"""The words of a name in order, without stop words, each with a weight: MINOR_WEIGHT or 1, until `apply_weights`."""


def parse_names(names: Iterable[str]) -> list[ParsedName]:
    parsed_names = []
    for words in split_names(name.replace("(", " LTDA ") for name in names):
        parsed: ParsedName = {}
        weight = 1.0
        for word in words:
            if word not in STOP_WORDS:
                parsed.setdefault(word, MINOR_WEIGHT if word in MINOR_WORDS or len(word) == 1 else weight)
            elif parsed and word in LEGAL_FORMS:
                weight = MINOR_WEIGHT
        parsed_names.append(parsed)
    return parsed_names


def apply_weights(names: Iterable[ParsedName], frequencies: Mapping[str, int], name_count: int) -> list[ParsedName]:
    """Multiply each word's weight by its inverse document frequency among `name_count` names."""
    return [
        {
            word: -weight * math.log(frequencies.get(word, 1) / (name_count + 2) + MIN_RELATIVE_FREQUENCY)
            for word, weight in name.items()
        }
        for name in names
    ]


@lru_cache(maxsize=2**16)
def compute_similarity(typed: str, registered: str) -> float:
    """Return the similarity, from 0 to 1, of the different words `typed` and `registered`."""
    if registered in EQUIVALENTS.get(typed, ()):
        return ABBREVIATION_SIMILARITY
    if typed.isdigit() or registered.isdigit():
        return 0
    shorter, longer = sorted((typed, registered), key=len)
    similarity = 0.0
    if longer.startswith(shorter):
        similarity = PREFIX_SIMILARITY if len(shorter) >= MIN_PREFIX_LENGTH else INITIAL_SIMILARITY
    max_typos = (len(longer) >= ONE_TYPO_MIN_LENGTH) + (len(longer) >= TWO_TYPOS_MIN_LENGTH)
    if (typo_count := OSA.distance(typed, registered, score_cutoff=max_typos)) <= max_typos:
        similarity = max(similarity, 1 - TYPO_COST * typo_count / len(longer))
    return similarity


def score_name(typed: ParsedName, name: ParsedName, other_name: ParsedName) -> float:
    """Return how well `name` matches `typed`. A typed word may also be in the establishment's `other_name`."""
    if typed.keys() - name.keys():
        typed, name = _join_split_words(typed, name), _join_split_words(name, typed)
    unmatched = [word for word in name if word not in typed]
    matches: list[str] = []
    matched_weight = common_weight = missing_weight = other_name_weight = 0.0
    for word, weight in typed.items():
        similarity, match = 1.0, word
        if word not in name:
            similarity, match = max(((compute_similarity(word, other), other) for other in unmatched), default=(0, ""))
            if similarity:
                unmatched.remove(match)
                weight = _get_pair_weight(word, weight, match, name[match])
            # The first word is usually the brand, which is not abbreviated: ITAU is not short for ITAUNA.
            if similarity == PREFIX_SIMILARITY and not matches and len(typed) > 1:
                similarity = INITIAL_SIMILARITY
        if similarity:
            matches.append(match)
            matched_weight += similarity * weight
            common_weight += weight
        else:
            missing_weight += weight
            other_name_weight += OTHER_NAME_SIMILARITY * weight * (word in other_name)
    if not matches:
        return 0
    typed_coverage = (matched_weight + other_name_weight) / (common_weight + missing_weight)
    name_coverage = common_weight / (common_weight + sum(name[word] for word in unmatched))
    score = typed_coverage * (PARTIAL_NAME_SCORE + (1 - PARTIAL_NAME_SCORE) * name_coverage)
    if matches != [word for word in name if word not in unmatched]:
        score *= REORDERED_FACTOR
    first_word = next(iter(name))
    return score * OTHER_FIRST_WORD_FACTOR if first_word in unmatched and first_word not in MINOR_WORDS else score


def _get_pair_weight(typed: str, typed_weight: float, registered: str, registered_weight: float) -> float:
    """Return the weight of the whole word for an abbreviation, and that of the more common spelling for a typo."""
    if registered.startswith(typed):
        return registered_weight
    return typed_weight if typed[:-2].startswith(registered) else min(typed_weight, registered_weight)


def _join_split_words(name: ParsedName, other: ParsedName) -> ParsedName:
    """Join the adjacent words of `name` that are one word in `other`, as in AUTO PECAS and AUTOPECAS."""
    for first, second in pairwise(name):
        if (joined := first + second) in other:
            return {
                joined if word == first else word: other[joined] if word == first else weight
                for word, weight in name.items()
                if word != second
            }
    return name
