"""The sanctions that one database has loaded, as of one day."""

from datetime import date
from enum import StrEnum
from functools import cached_property
from string.templatelib import Template
from typing import Any

import duckdb
from orjson import Fragment

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.sql_builder import Sql
from rfb_assets.settings import Settings
from rfb_assets.sql_files import format_sql
from rfb_assets.storage.files import get_file_signature
from rfb_assets.storage.sanctions import get_brasilia_date, get_sanctions_path, load_sanctions_table

SANCTION_FIELDS = (
    *("cadastro", "tipo", "vigente", "abrangencia", "orgao", "uf_orgao", "esfera_orgao", "dat_inicio", "dat_fim"),
    *("valor_multa", "processo", "codigo", "cnpj_completo", "dat_lista"),
)
SANCTION_ORDER = "vigente desc, dat_inicio desc, cadastro, codigo"
PAST_MONTH_NOTE = "Sanctions were not checked: today's lists do not describe a past month."
NOT_LOADED_NOTE = "Sanctions were not checked: they are not loaded. Set RFB_SANCOES=true, and run `rfb run`."


class SanctionStatus(StrEnum):
    IN_FORCE = "vigente"
    NOT_IN_FORCE = "nao_vigente"  # the company is listed, but every sanction has ended or has not started
    NOT_LISTED = "nada_consta"
    UNKNOWN = "desconhecida"
    NOT_CHECKED = "nao_consultada"


class SanctionsSnapshot:
    """The creator of the relations `sanctions` and `sanctioned_roots` in `connection`.

    If `is_current_month` is false, both are empty: today's lists do not describe a past month.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection, settings: Settings, *, is_current_month: bool) -> None:
        self._connection, self._path = connection, get_sanctions_path(settings.data_paths)
        self._signature, self.today = get_file_signature(self._path), get_brasilia_date()
        is_configured = settings.rfb_sancoes or self._signature is not None
        self.is_enabled, self.is_past_month = is_configured and is_current_month, is_configured and not is_current_month
        self.manifest = load_sanctions_table(connection, self._path if self.is_enabled else None, "listed_sanctions")
        connection.execute(format_sql(__name__, "create_sanction_tables", today=f"date '{self.today}'"))
        self.unknown_reason = self.manifest.describe_unknown_lists(self.today) if self.is_enabled else None

    def is_current(self) -> bool:
        """Return whether the file is unchanged and, if sanctions are enabled, the date too."""
        return get_file_signature(self._path) == self._signature and (
            not self.is_enabled or get_brasilia_date() == self.today
        )

    @cached_property
    def list_date(self) -> date | None:
        """The date of the oldest loaded list."""
        return min(filter(None, (state.list_date for state in self.manifest.lists.values())), default=None)

    @property
    def provenance(self) -> str | None:
        """A sentence that cites the lists or says why they are unknown, or None if sanctions are not enabled."""
        if not self.is_enabled:
            return None
        lists = ", ".join(f"{name} of {state.list_date}" for name, state in self.manifest.lists.items())
        return self.unknown_reason or f"Sanctions from CGU: {lists}."

    @property
    def notes(self) -> list[str]:
        """The caveat for any result that has an `alerta`, if that column may omit a sanction."""
        if self.is_past_month:
            return [PAST_MONTH_NOTE]
        return [f"{self.unknown_reason} A blank alerta does not rule out a sanction."] if self.unknown_reason else []

    def get_status(self, *, is_listed: bool = False, is_in_force: bool = False) -> SanctionStatus:
        if is_in_force:
            return SanctionStatus.IN_FORCE
        if not self.is_enabled:
            return SanctionStatus.NOT_CHECKED
        if self.unknown_reason:
            return SanctionStatus.UNKNOWN
        return SanctionStatus.NOT_IN_FORCE if is_listed else SanctionStatus.NOT_LISTED

    def select_status(self, root: Sql) -> Template:
        """Return the SQL for the status of `root`, in a query that has left-joined `sanctioned_roots`."""
        return t"""case
            when sanction_alert is not null then {SanctionStatus.IN_FORCE.value}
            when sanctioned_root is not null then {self.get_status(is_listed=True).value}
            when {root:sql} is not null then {self.get_status().value}
        end"""

    def annotate_record(self, record: dict[str, Any]) -> dict[str, Any]:
        """Add the sanctions to `record`, which has minha-receita's schema, and return it. This runs no query."""
        if self.is_enabled:
            alert, fields = self._record_fields.get(record["cnpj"][:ROOT_LENGTH]) or self._record_fields[""]
            record |= fields
            if alert:
                record["alerta"] = f"{alert}; {record['alerta']}" if record["alerta"] else alert
        return record

    @cached_property
    def _record_fields(self) -> dict[str, tuple[str | None, dict[str, Any]]]:
        """The alert and the record fields of each sanctioned root. The key "" stands for every other root."""
        with self._connection.cursor() as cursor:
            rows = cursor.execute(f"""
                select cnpj_raiz, sanction_alert,
                    to_json(list(struct_pack({", ".join(SANCTION_FIELDS)}) order by {SANCTION_ORDER}))
                from sanctions join sanctioned_roots on cnpj_raiz = sanctioned_root group by all""").fetchall()
        return {
            root: (
                alert,
                {
                    "situacao_sancoes": self.get_status(is_listed=bool(root), is_in_force=bool(alert)).value,
                    "data_lista_sancoes": self.list_date,
                    "sancoes": Fragment(sanctions) if root else None if self.unknown_reason else (),
                },
            )
            for root, alert, sanctions in [*rows, ("", None, None)]
        }
