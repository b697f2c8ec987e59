"""Normalize, stem and spell-correct Portuguese text, so that matching ignores case, accents and plurals."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import snowballstemmer
from rapidfuzz import process
from rapidfuzz.distance import OSA, Prefix

STOP_WORDS = frozenset(
    {"a", "o", "as", "os", "e", "um", "uma"}
    | {"de", "da", "do", "das", "dos", "em", "no", "na", "nos", "nas", "para", "pra", "por", "com"}
)
# Stop words are excluded from the stems, so that "loja de sapatos" matches "sapatos".
GENERIC_TERMS = frozenset(["loja", "lojinha", "casa", "comercio", "venda", "empresa", "servico", "escritorio"])
# Snowball recognizes these plural suffixes only with their accents, which normalization removes.
SINGULAR_BY_PLURAL_SUFFIX = {
    "oes": "ao",
    "aes": "ao",
    "ais": "al",
    "eis": "el",
    "ns": "m",
    "res": "r",
    "zes": "z",
    "s": "",
}
MIN_PLURAL_LENGTH = 4
CHARACTERS_PER_EDIT, MAX_EDIT_DISTANCE = 5, 2
MIN_COMMON_PREFIX_LENGTH = 5


@dataclass(frozen=True)
class Phrase:
    tokens: tuple[str, ...]  # the normalized words, without stop words
    key: str  # a comparison key, which is equal for "auto escolas" and "Autoescola"
    stems: frozenset[str]

    @classmethod
    def from_text(cls, text: str) -> Phrase:
        tokens = tuple(word for word in normalize_text(text).split() if word not in STOP_WORDS)
        significant_tokens = [word for word in tokens if to_singular(word) not in GENERIC_TERMS] or tokens
        return cls(tokens, "".join(map(to_singular, tokens)), frozenset(map(stem_word, significant_tokens)))

    def matches_prefixes(self, query: Phrase) -> bool:
        """Return whether every token of `query` is a prefix of a token of this phrase."""
        return all(any(word.startswith(prefix) for word in self.tokens) for prefix in query.tokens)


def normalize_text(text: str) -> str:
    """Return `text` in lower case, without accents or punctuation, and with single spaces between words."""
    unaccented = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower()))
    return " ".join(re.findall(r"[a-z0-9]+", unaccented))


def to_singular(word: str) -> str:
    suffix = next((suffix for suffix in SINGULAR_BY_PLURAL_SUFFIX if word.endswith(suffix)), "")
    return (
        word.removesuffix(suffix) + SINGULAR_BY_PLURAL_SUFFIX[suffix]
        if suffix and len(word) >= MIN_PLURAL_LENGTH
        else word
    )


@lru_cache(maxsize=20_000)
def stem_word(word: str) -> str:
    # A stemmer is not thread-safe, so each call creates a new stemmer.
    return str(snowballstemmer.stemmer("portuguese").stemWord(to_singular(word)))


def find_spelling_corrections(query: str, candidates: Sequence[str]) -> list[int]:
    """Return the indexes of the `candidates` that `query` may misspell, closest first. The first letter must match."""
    max_distance = min(MAX_EDIT_DISTANCE, len(query) // CHARACTERS_PER_EDIT)
    matches = process.extract(query, candidates, scorer=OSA.distance, score_cutoff=max_distance, limit=None)
    return [index for text, _, index in matches if text[0] == query[0]]


def find_closest_word(query: str, candidates: Sequence[str]) -> str:
    """Return the spelling correction of `query`, else the candidate with the longest common prefix, else `query`.

    The prefix match finds related words that have different stems, such as borracharia for borracheiro.
    """
    if indexes := find_spelling_corrections(query, candidates):
        return candidates[indexes[0]]
    prefix_match = process.extractOne(
        query, candidates, scorer=Prefix.similarity, score_cutoff=MIN_COMMON_PREFIX_LENGTH
    )
    return prefix_match[0] if prefix_match else query
