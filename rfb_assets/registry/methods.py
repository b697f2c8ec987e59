"""The queries as methods, named like the commands. Their keywords are the fields of each query's request.

Only the methods with extra options are written here. The others are generated from `definitions.QUERIES`.
"""

import warnings
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

from rfb_assets.data_store import open_data_store
from rfb_assets.queries import definitions
from rfb_assets.queries.definitions import QueryDefinition
from rfb_assets.queries.engine import QueryEngine
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.export import write_star
from rfb_assets.queries.field_types import QueryRequest
from rfb_assets.queries.market.requests import ReportRequest
from rfb_assets.queries.output_files.writers import TABLE_FORMATS, validate_output_path, write_table
from rfb_assets.queries.result import QueryResult
from rfb_assets.registry.lists import CnpjInput, to_cnpj_list
from rfb_assets.registry.table import Table
from rfb_assets.settings import Settings

if TYPE_CHECKING:
    from rfb_assets.explorer.dossier import Dossier
    from rfb_assets.explorer.report import Report

type FilterValues = str | int | Sequence[str | int]


class Registry:
    """The thread-safe Python API. Each call reads the release that is current when the call starts."""

    def __init__(self, directory: str | PathLike[str] | None = None, **settings: Any) -> None:
        if unknown_names := [name for name in settings if name not in Settings.model_fields]:
            raise AnswerError(
                Code.INVALID, f"Expected the name of a setting, got '{unknown_names[0]}'.", unknown_names[0]
            )
        loaded_settings = Settings.load(**settings, **({} if directory is None else {"raiz_dados": fspath(directory)}))
        open_data_store(loaded_settings).pull_gold()
        self._engine = QueryEngine(loaded_settings)
        self._engine.get_snapshot()  # a directory without a release fails now, instead of at the first query

    @property
    def month(self) -> str:
        """The released month, as YYYY-MM."""
        return str(self._engine.get_snapshot().release.month)

    def lookup(
        self, cnpjs: CnpjInput, *, month: str | None = None, column: str | int | None = None, filiais: bool = True
    ) -> Table:
        """Return the record of each CNPJ or root in `cnpjs`. A file or a data frame keeps its own columns."""
        return self._execute_query(definitions.LOOKUP, cnpjs=to_cnpj_list(cnpjs, column), month=month, filiais=filiais)

    def match(
        self, nomes: CnpjInput, *, column: str | int | None = None, uf: str | None = None, municipio: str | None = None
    ) -> Table:
        """Return the CNPJ and record of each company name in `nomes`. A file or a data frame keeps its own columns."""
        name_list = to_cnpj_list(nomes, column, has_names=True)
        return self._execute_query(definitions.MATCH, nomes=name_list, uf=uf, municipio=municipio)

    def sanctions(self, cnpjs: CnpjInput, *, column: str | int | None = None) -> Table:
        """Return a row for each sanction of each CNPJ or root in `cnpjs`, and one row for an entry that has none."""
        return self._execute_query(definitions.SANCTIONS, cnpjs=to_cnpj_list(cnpjs, column))

    @overload
    def export(self, out: None = None, **filters: Any) -> Table: ...
    @overload
    def export(self, out: str | PathLike[str], *, star: bool = False, plain: bool = False, **filters: Any) -> int: ...
    def export(
        self, out: str | PathLike[str] | None = None, *, star: bool = False, plain: bool = False, **filters: Any
    ) -> Table | int:
        """Return every establishment that matches `filters`, or stream them to `out` and return their count."""
        if out is None:
            if star or plain:
                raise AnswerError(Code.INVALID, "`star` and `plain` require an output path, got None.", "out")
            return self._execute_query(definitions.EXPORT, **filters)
        request, path = _parse_request(definitions.EXPORT, filters), Path(out)
        with self._engine.open_session() as session:
            validate_output_path(path, session.gold, None if star else TABLE_FORMATS)
            if star:
                return write_star(session, request, path).establishment_count
            result = definitions.EXPORT.execute(session, request)
            for note in result.notes:
                warnings.warn(note, stacklevel=2)
            return write_table(result.table, path, plain=plain)

    def changes(
        self,
        cnpjs: CnpjInput | None = None,
        *,
        desde: str | None = None,
        ate: str | None = None,
        tipo: FilterValues | None = None,
        column: str | int | None = None,
        **filters: Any,
    ) -> Table:
        """Return the changes of each month from `desde` to `ate`, for the watchlist `cnpjs` and the `filters`."""
        watchlist = None if cnpjs is None else to_cnpj_list(cnpjs, column)
        return self._execute_query(definitions.CHANGES, cnpjs=watchlist, desde=desde, ate=ate, tipo=tipo, **filters)

    def where(self, cnae: FilterValues, **area: Any) -> Table:
        """Rank municipalities, most under-served first. `area` is `uf`, or `perto_de` with `raio`, or empty."""
        from rfb_assets.queries.market.ranking import build_ranking_with_table

        request = _parse_request(definitions.WHERE, {"cnae": cnae, **area})
        with self._engine.open_session() as session:
            return Table.from_result(QueryResult(build_ranking_with_table(session, request)[1]))

    def report(
        self,
        cnae: FilterValues | None = None,
        municipio: FilterValues | None = None,
        *,
        out: str | PathLike[str] | None = None,
        idioma: str = "pt",
        **options: Any,
    ) -> Report:
        """Return a study, or a comparison of several municipalities, as `.html` and `.markdown`.

        If `out` is set, also write the report to that path.
        """
        from rfb_assets.explorer.report import Report, write_report

        request = ReportRequest.parse(cnae=cnae, municipio=municipio, **options).resolve_request()
        with self._engine.open_session() as session:
            return (
                write_report(session, request, Path(out), idioma)
                if out
                else Report.from_request(session, request, idioma)
            )

    def dossier(self, cnpj: str, *, out: str | PathLike[str] | None = None, idioma: str = "pt") -> Dossier:
        """Return the dossier of a CNPJ or root, as `.html`. If `out` is set, also write it to that path."""
        from rfb_assets.explorer.dossier import Dossier, write_dossier

        with self._engine.open_session() as session:
            return write_dossier(session, cnpj, Path(out), idioma) if out else Dossier.from_cnpj(session, cnpj, idioma)

    def close(self) -> None:
        """Release the lock on the current release, so that pruning may delete it. A later query takes a new lock."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Registry in {self._engine.settings.raiz_dados}>"

    if TYPE_CHECKING:
        # This block declares the generated methods to type checkers.
        def __getattr__(self, name: str) -> Callable[..., Any]: ...

    @overload
    def _execute_query(self, definition: QueryDefinition[Any, QueryResult], /, **values: Any) -> Table: ...
    @overload
    def _execute_query(self, definition: QueryDefinition[Any, Any], /, **values: Any) -> object: ...
    def _execute_query(self, definition: QueryDefinition[Any, Any], /, **values: Any) -> object:
        request = _parse_request(definition, values)
        with self._engine.open_session() as session:
            result = definition.execute(session, request)
            return Table.from_result(result) if isinstance(result, QueryResult) else result


def _parse_request[RequestT: QueryRequest](
    definition: QueryDefinition[RequestT, Any], values: dict[str, Any]
) -> RequestT:
    if values.get("exceto") is not None:
        values = values | {"exceto": to_cnpj_list(values["exceto"])}
    return definition.request.parse(**values)


def _add_method(definition: QueryDefinition[Any, Any]) -> None:
    """Add to `Registry` a method that takes the request's fields as keywords, and `python_arguments` by position."""
    signature = Signature(
        [
            Parameter("self", Parameter.POSITIONAL_ONLY),
            *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in definition.python_arguments),
            Parameter("fields", Parameter.VAR_KEYWORD),
        ]
    )

    def execute_query(*arguments: Any, **keywords: Any) -> object:
        values = signature.bind(*arguments, **keywords).arguments
        registry, fields = values.pop("self"), values.pop("fields", {})
        return registry._execute_query(definition, **values, **fields)

    execute_query.__name__, execute_query.__qualname__ = definition.name, f"Registry.{definition.name}"
    execute_query.__doc__ = f"{definition.summary}\n\nFields: {', '.join(definition.request.model_fields)}."
    execute_query.__signature__ = signature  # type: ignore[attr-defined]
    setattr(Registry, definition.name, execute_query)


for _definition in definitions.QUERIES.values():
    if _definition.generates_method:
        _add_method(_definition)
