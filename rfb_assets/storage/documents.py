"""The base classes of every stored JSON file."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from rfb_assets.errors import RfbError
from rfb_assets.month import Month
from rfb_assets.storage.files import atomic_write

FORMAT_VERSION = 1

StoredMonth = Annotated[Month, GetPydanticSchema(lambda *_: core_schema.str_schema()), AfterValidator(Month)]


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class StoredModel(BaseModel):
    """The base of every stored JSON object. Attributes have English names, and their aliases are the stored keys."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class StoredDocument(StoredModel):
    format_version: int = Field(default=FORMAT_VERSION, alias="formato")

    @classmethod
    def parse(cls, text: bytes, location: object) -> Self:
        try:
            content = json.loads(text)
            if content["formato"] > FORMAT_VERSION:
                raise RfbError(
                    f"{location} was written by a newer rfb-assets: expected format {FORMAT_VERSION} or lower, "
                    f"got {content['formato']}. Upgrade rfb-assets to read this file."
                )
            return cls.model_validate(content)
        except (ValueError, KeyError, TypeError) as error:
            raise RfbError(f"{location} is corrupt, and was not modified. Restore the file from a backup.") from error

    @classmethod
    def load(cls, path: Path) -> Self | None:
        return cls.parse(path.read_bytes(), path) if path.exists() else None

    def save(self, path: Path) -> None:
        with atomic_write(path) as temporary_path:
            temporary_path.write_text(self.model_dump_json(indent=2), encoding="utf-8")


class RevisedDocument(StoredDocument):
    """A document that several machines may change. Of two copies, the one with the higher `revision` is kept."""

    revision: int = Field(default=0, alias="revisao")
    updated_at: datetime = Field(default_factory=get_utc_now, alias="atualizado_em")

    def increment_revision(self) -> None:
        self.revision, self.updated_at = self.revision + 1, get_utc_now()

    def save_revision(self, path: Path) -> None:
        self.increment_revision()
        self.save(path)
