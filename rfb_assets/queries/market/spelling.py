"""Match misspelled Portuguese names by their pronunciation and by edit distance."""

import re
from collections import defaultdict
from collections.abc import Iterable

from rfb_assets.queries.market.text_normalization import find_spelling_corrections

# Each pattern matches spellings of one sound. They are applied in order, to normalized text without spaces.
PHONETIC_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        ("y", "i"),
        ("w", "v"),
        ("ph", "f"),
        ("[cs]h", "x"),
        ("(?<![ln])h", ""),
        ("s?c(?=[ei])|z", "s"),
        ("qu(?=[ei])|[kq]", "c"),
        ("g(?=[ei])", "j"),
        ("l(?![aeiouhl])", "u"),
        ("m(?![aeioum])", "n"),
        (r"([a-z])\1", r"\1"),
    )
]


def to_phonetic_key(text: str) -> str:
    """Return a key of the normalized `text` that is equal for homophones, such as "pet chop" and "petshop"."""
    key = text.replace(" ", "")
    for pattern, replacement in PHONETIC_RULES:
        key = pattern.sub(replacement, key)
    return key


class SpellingIndex[T]:
    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        """Index `entries`, each of which is a normalized name and its value."""
        self._values_by_key: dict[str, list[T]] = defaultdict(list)
        for name, value in entries:
            self._values_by_key[to_phonetic_key(name)].append(value)
        self._keys = list(self._values_by_key)

    def find_matches(self, text: str) -> list[tuple[T, bool]]:
        """Return each value whose name the normalized `text` may misspell, and whether the two are homophones."""
        key = to_phonetic_key(text)
        keys = [self._keys[index] for index in find_spelling_corrections(key, self._keys)] if key else []
        return [(value, candidate == key) for candidate in keys for value in self._values_by_key[candidate]]
