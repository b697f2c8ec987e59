"""The limits on parsing one list. They scale with file size, so a decompression bomb is rejected early."""

from dataclasses import dataclass
from typing import Self

from rfb_assets.queries.errors import AnswerError, Code

MEGABYTE = 10**6
MAX_FILE_BYTES = 100 * MEGABYTE
MAX_MEMORY_BYTES = 4000 * MEGABYTE
MAX_CELL_COUNT = 20_000_000
MAX_COLUMN_COUNT = 500
TOO_LARGE_ADVICE = "Delete any cells far from the list, or split it."


@dataclass(frozen=True)
class ParseLimits:
    memory_bytes: int
    timeout_seconds: float
    cell_count: int  # rows times columns, empty cells included
    character_count: int

    @classmethod
    def from_file_size(cls, byte_count: int) -> Self:
        return cls(
            memory_bytes=min(MAX_MEMORY_BYTES, 400 * MEGABYTE + 100 * byte_count),
            timeout_seconds=15 + 3 * byte_count / MEGABYTE,
            cell_count=min(MAX_CELL_COUNT, 2_000_000 + byte_count),
            character_count=min(MAX_FILE_BYTES, 10 * MEGABYTE + 20 * byte_count),
        )

    def validate_cell_count(self, source_name: str, row_count: int, column_count: int, previous_count: int = 0) -> int:
        """Return `row_count * column_count` plus `previous_count`, the cell count of the earlier sheets.

        Raise if the total exceeds `cell_count`.
        """
        if (cell_count := previous_count + row_count * column_count) > self.cell_count:
            message = (
                f"{source_name} reaches row {row_count:,} and column {column_count:,}, which exceeds the limit of "
                f"{self.cell_count:,} cells for a file of its size. {TOO_LARGE_ADVICE}"
            )
            raise AnswerError(Code.TOO_LARGE, message)
        return cell_count

    def validate_character_count(self, file_name: str, character_count: int) -> None:
        if character_count > self.character_count:
            message = (
                f"{file_name} expands to {character_count:,} characters, which exceeds the limit of "
                f"{self.character_count:,} for a file of its size. {TOO_LARGE_ADVICE}"
            )
            raise AnswerError(Code.TOO_LARGE, message)
