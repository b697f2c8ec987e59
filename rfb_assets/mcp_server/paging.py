"""Fit a result into a token budget by truncating its lists. Each truncated list has a cursor for the rest."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import orjson

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.responses import QueryResponse, to_json

CURSOR_PATTERN = re.compile(r"([\w.-]*)~([\w.-]+)~([\w.]*)~([0-9]{1,9})", re.ASCII)
# A token is two letters, two punctuation marks or any other single byte: some tokenizers split every digit.
TOKEN_PATTERN = re.compile(rb"[A-Za-z]{2}|[!-/:-@\[-`{-~]{2}|.", re.DOTALL)
MAX_BYTES_PER_TOKEN = 2


@dataclass(frozen=True)
class PageCursor:
    """A position in one list of a result."""

    search_cursor: str = ""  # the cursor of the `search` page that is being split
    release_id: str = ""
    path: str = ""  # the keys and indexes that lead from `data` to the list, joined by dots
    offset: int = 0

    @classmethod
    def from_text(cls, text: str | None) -> Self:
        """Parse the cursor `text`. Text in any other format is a `search` cursor, which the search query validates."""
        if match := CURSOR_PATTERN.fullmatch(text or ""):
            return cls(match[1], match[2], match[3], int(match[4]))
        return cls(text or "")

    def __str__(self) -> str:
        return f"{self.search_cursor}~{self.release_id}~{self.path}~{self.offset}"


@dataclass(frozen=True)
class ListTruncation:
    cursor: PageCursor  # The position of the first omitted item.
    remaining_count: int


def build_invalid_cursor_error() -> AnswerError:
    return AnswerError(Code.INVALID, "Expected a cursor that this tool returned for the same arguments.", "cursor")


def paginate_rows(response: QueryResponse[Any], start: PageCursor, max_tokens: int, *, has_more: bool) -> bytes:
    """Return the largest page of `response` that fits `max_tokens`.

    `response.data` holds the rows from `start.offset` on, and `has_more` is whether further rows follow them.
    """
    rows = [orjson.Fragment(to_json(row)) for row in response.data]

    def render_page(row_count: int) -> bytes:
        if row_count >= len(rows) and not has_more:
            return to_json(replace(response, data=rows))
        end = replace(start, offset=start.offset + row_count)
        note = (
            f"These are only rows {start.offset + 1} to {end.offset}. For the next, repeat the call with this "
            "response's `cursor`. To get fewer rows, add filters or aggregate."
        )
        return to_json(replace(response, data=rows[:row_count], notes=[*response.notes, note], cursor=str(end)))

    return _find_largest_page(render_page, len(rows), max_tokens)


def paginate_nested_lists(response: QueryResponse[Any], start: PageCursor, max_tokens: int) -> bytes:
    """Truncate every list in `response.data` to the same length. Later pages hold only the list at `start.path`."""
    data = orjson.loads(to_json(response.data))
    if start.offset:
        data = _get_list(data, start.path)[start.offset :]

    def render_page(item_count: int) -> bytes:
        truncations: list[ListTruncation] = []
        page = _truncate_lists(data, item_count, start, truncations)
        notes = [
            f"`{'.'.join(filter(None, ('data', truncation.cursor.path)))}` has {truncation.remaining_count:,} more "
            f"items. Repeat the call with cursor `{truncation.cursor}` to get them as `data`."
            for truncation in truncations
        ]
        # The outermost list comes first, so that following `cursor` until it is null reads that whole list.
        candidates = [
            truncation for truncation in truncations if not start.offset or truncation.cursor.path == start.path
        ]
        longest = max(
            candidates,
            key=lambda truncation: (truncation.cursor.path == start.path, truncation.remaining_count),
            default=None,
        )
        cursor = str(longest.cursor) if longest else None
        return to_json(replace(response, data=page, notes=[*response.notes, *notes], cursor=cursor))

    return _find_largest_page(render_page, max_tokens, max_tokens)


def _find_largest_page(render_page: Callable[[int], bytes], max_count: int, max_tokens: int) -> bytes:
    if _is_within_budget(page := render_page(max_count), max_tokens):
        return page
    item_count = bisect_left(
        range(1, max_count), True, key=lambda item_count: not _is_within_budget(render_page(item_count), max_tokens)
    )
    if not item_count:
        message = f"A single row exceeds {max_tokens:,} tokens. Select fewer or shorter values, or raise max_tokens."
        raise AnswerError(Code.TOO_LARGE, message, "max_tokens")
    return render_page(item_count)


def _is_within_budget(text: bytes, max_tokens: int) -> bool:
    """Return whether an upper bound on the token count of `text` fits `max_tokens`. The tokenizer is unknown."""
    return len(text) <= max_tokens * MAX_BYTES_PER_TOKEN and len(TOKEN_PATTERN.findall(text)) <= max_tokens


def _truncate_lists(value: Any, item_count: int, position: PageCursor, truncations: list[ListTruncation]) -> Any:
    """Return a copy of `value`, which is at `position`, and record the omitted items in `truncations`."""

    def truncate_child(key: str | int, child: Any) -> Any:
        if not isinstance(child, dict | list):
            return child
        path = f"{position.path}.{key}".removeprefix(".")
        return _truncate_lists(child, item_count, replace(position, path=path, offset=0), truncations)

    if isinstance(value, dict):
        return {key: truncate_child(key, child) for key, child in value.items()}
    if len(value) > item_count:
        truncations.append(
            ListTruncation(replace(position, offset=position.offset + item_count), len(value) - item_count)
        )
    return [truncate_child(index, child) for index, child in enumerate(value[:item_count], position.offset)]


def _get_list(data: Any, path: str) -> list[Any]:
    try:
        for key in filter(None, path.split(".")):
            data = data[int(key) if isinstance(data, list) else key]
    except LookupError, TypeError, ValueError:
        raise build_invalid_cursor_error() from None
    if not isinstance(data, list):
        raise build_invalid_cursor_error()
    return data
