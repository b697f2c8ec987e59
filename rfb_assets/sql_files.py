"""Load the statements that a package keeps in its `sql/` directory.

In a file, `${name}` stands for SQL that the caller wrote, and `$name` for a value that is bound as a parameter.
"""

import re
from functools import cache
from importlib.resources import files
from string.templatelib import Interpolation, Template

PLACEHOLDER = re.compile(r"\$\{([a-z_]\w*)\}|\$([a-z_]\w*)")


def load_sql(module: str, name: str, /, **arguments: object) -> Template:
    """Return the file `sql/<name>.sql` beside `module` as a template, with `arguments` in its placeholders."""
    text = _read_sql_file(module, name)
    parts: list[str | Interpolation[object]] = []
    offset = 0
    for match in PLACEHOLDER.finditer(text):
        key = match[1] or match[2]
        parts += text[offset : match.start()], Interpolation(arguments[key], key, None, "sql" if match[1] else "")
        offset = match.end()
    return Template(*parts, text[offset:])


def format_sql(module: str, name: str, /, **fragments: str) -> str:
    """Return the file `sql/<name>.sql` beside `module` as text. It may have only `${name}` placeholders."""
    return PLACEHOLDER.sub(lambda match: fragments[match[1]], _read_sql_file(module, name))


@cache
def _read_sql_file(module: str, name: str) -> str:
    return (files(module) / "sql" / f"{name}.sql").read_text(encoding="utf-8")
