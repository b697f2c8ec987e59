"""The sources of a supplier check, each with its date and whether it could be checked."""

from dataclasses import dataclass

from rfb_assets.explorer.language import Language
from rfb_assets.queries.session import QuerySession


@dataclass(frozen=True)
class SourceStatus:
    name: str
    description: str
    is_current: bool


def describe_registry_source(session: QuerySession, language: Language) -> SourceStatus:
    _, release = language.gettext, session.release
    parts = [_("Cadastro de CNPJ de %(mes)s.", mes=language.format_month(release.month))]
    if release.extract_date:
        parts.append(_("Extraído em %(dia)s.", dia=language.format_date(release.extract_date)))
    if not release.is_complete:
        parts.append(_("O mês está incompleto."))
    return SourceStatus("Receita Federal", " ".join(parts), release.is_complete)


def describe_sanction_sources(session: QuerySession, language: Language) -> list[SourceStatus]:
    _, snapshot, sources = language.gettext, session.database.sanctions, []
    for name, state in snapshot.manifest.lists.items():
        day, is_current = language.format_date(state.list_date), not state.get_unknown_reason(snapshot.today)
        if snapshot.is_past_month:
            description = _("Não consultado: a lista de hoje não descreve um mês passado.")
        elif not snapshot.is_enabled:
            description = _("Não consultado: as sanções não foram carregadas.")
        elif is_current:
            description = _("Lista de %(dia)s.", dia=day)
        elif not state.list_date:
            description = _("Desconhecido: não foi possível obter a lista.")
        elif state.has_failed:
            description = _("Desconhecido: não foi possível atualizar a lista de %(dia)s.", dia=day)
        else:
            description = _("Desconhecido: a lista de %(dia)s está desatualizada.", dia=day)
        sources.append(SourceStatus(f"{name} (CGU)", str(description), is_current))
    return sources
