"""Split names into words. The index build and the queries share this code, so both get the same words.

It works on the bytes of many names at once, because a Python call for each name would double the build's time.
"""

import re
import unicodedata
from collections.abc import Iterable

LEGAL_FORMS = frozenset({"LTDA", "LTD", "LT", "LIMITADA", "SA", "SS", "EIRELI", "EPP", "ME", "MEI"})
STOP_WORDS = LEGAL_FORMS | {"E", "DA", "DE", "DO", "DAS", "DOS", "EM", "CIA", "COMPANHIA"}

_UNACCENTED = (unicodedata.normalize("NFD", chr(code))[0] for code in range(256))
_TRANSLATION = bytes(ord(text.upper() if re.match("[A-Za-z0-9\n]", text) else " ") for text in _UNACCENTED)
_CORPORATION_SUFFIX = re.compile(rb" [Ss][/.][Aa]\b(?!\.\w)")
_INITIALS = re.compile(rb" [A-Z] +[A-Z](?= )(?: +[A-Z](?= ))*")
_LEADING_ROOT = re.compile(rb"\n \d\d \d{3} \d{3} ")  # RFB starts a MEI's name with its CNPJ root.


def normalize_lines(text: str) -> bytes:
    """Return `text` as upper-case ASCII words, with initials joined: `J.B.S. S/A` becomes `JBS SA`.

    Each name in `text` is preceded by a line feed and a space, and followed by a space.
    """
    data = _CORPORATION_SUFFIX.sub(b" SA ", text.encode("latin-1", "replace")).translate(_TRANSLATION, b"'`\xb4")
    return _INITIALS.sub(lambda match: b" " + match[0].replace(b" ", b""), _LEADING_ROOT.sub(b"\n ", data))


def split_names(names: Iterable[str]) -> list[list[str]]:
    """Return the normalized words of each of `names`, including the stop words."""
    text = "".join(f"\n {name.replace('\n', ' ')} " for name in names).replace("\u2019", "'")
    return [line.split() for line in normalize_lines(unicodedata.normalize("NFC", text)).decode().split("\n")[1:]]
