"""The stored documents of a watchlist. None of them contains a notification URL, so all can be synced."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import Field

from rfb_assets.storage.documents import RevisedDocument, StoredModel, StoredMonth, get_utc_now

WITHDRAWAL_SUFFIX = ".retirada"


class NotificationTarget(StoredModel):
    """A reference to one notification URL, which is in an environment variable or in the local secrets file."""

    number: int = Field(alias="numero")
    scheme: str = Field(default="", alias="esquema")
    variable: str | None = Field(default=None, alias="variavel")
    secret_id: str | None = Field(default=None, alias="segredo")

    def __str__(self) -> str:
        return f"#{self.number} ({f'env:{self.variable}' if self.variable else f'{self.scheme}://...'})"


class Watchlist(RevisedDocument):
    name: str = Field(alias="nome")
    description: str = Field(default="", alias="descricao")
    targets: list[NotificationTarget] = Field(default=[], alias="destinos")
    # The month that was current when the watchlist was added. Each later month gets an alert.
    start_month: StoredMonth | None = Field(default=None, alias="desde")
    # A removed watchlist keeps this document, so that a sync does not restore it from another copy.
    is_removed: bool = Field(default=False, alias="removida")


class WatchlistSelection(RevisedDocument):
    """What a watchlist selects. It is separate from `Watchlist`, because a list can have a million rows."""

    filters: dict[str, Any] = Field(default={}, alias="filtros")  # fields of ChangesRequest
    lists: dict[str, Any] = Field(default={}, alias="listas")  # the encoded CnpjList of `cnpjs` and of `exceto`


class Alert(RevisedDocument):
    """An immutable message. `key` is unique within the watchlist."""

    key: str = Field(alias="chave")
    title: str = Field(alias="titulo")
    body: str = Field(alias="texto")
    target_numbers: list[int] = Field(default=[], alias="destinos")
    attachment_name: str | None = Field(default=None, alias="anexo")
    created_at: datetime = Field(default_factory=get_utc_now, alias="criado_em")
    # The remaining fields are set only for a monthly alert.
    month: StoredMonth | None = Field(default=None, alias="mes_referencia")
    release_id: str | None = Field(default=None, alias="versao")
    change_digest: str | None = Field(default=None, alias="resumo")
    change_count: int = Field(default=0, alias="mudancas")
    error: str | None = Field(default=None, alias="erro")  # the reason why the changes could not be listed

    @property
    def withdrawal_key(self) -> str:
        return self.key + WITHDRAWAL_SUFFIX


class DeliveryState(StrEnum):
    PENDING = "pendente"
    # Stored before sending. After a crash in this state, it is unknown whether the message arrived.
    SENDING = "enviando"
    SENT = "enviada"
    FAILED = "falhou"
    DISMISSED = "dispensada"


class Delivery(RevisedDocument):
    """The delivery of one alert to one target."""

    alert_key: str = Field(alias="alerta")
    target_number: int = Field(alias="destino")
    state: DeliveryState = Field(default=DeliveryState.PENDING, alias="estado")
    attempt_count: int = Field(default=0, alias="tentativas")
    error: str | None = Field(default=None, alias="erro")
