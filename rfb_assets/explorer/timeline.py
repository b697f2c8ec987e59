"""An establishment's timeline, merged from the dates in its record and from the change feed."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from rfb_assets.explorer import labels
from rfb_assets.explorer.language import Language
from rfb_assets.identifiers import format_cnae
from rfb_assets.month import Month
from rfb_assets.queries.session import Row


@dataclass(frozen=True)
class TimelineEvent:
    day: date
    change_type: str
    date_text: str
    title: str
    detail: str | None = None


def build_timeline(record: Row, changes: list[Row], language: Language) -> list[TimelineEvent]:
    """Return the events of `record` and `changes`, newest first, without duplicates."""
    record_events = _build_record_events(record, language)
    change_events = (_build_change_event(change, language) for change in changes)
    record_keys = {(event.day, event.change_type) for event in record_events}
    events = [*record_events, *(event for event in change_events if (event.day, event.change_type) not in record_keys)]
    return sorted(events, key=lambda event: event.day)[::-1]


def get_change_titles(language: Language) -> dict[str, str]:
    _ = language.gettext
    return {
        "abertura": _("Entrou no cadastro"),
        "removido": _("Saiu do cadastro"),
        "baixa": _("Mudou de situação"),
        "situacao": _("Mudou de situação"),
        "motivo_situacao": _("Mudou o motivo da situação"),
        "situacao_especial": _("Mudou a situação especial"),
        "municipio": _("Mudou de cidade"),
        "endereco": _("Mudou de endereço"),
        "cnae_principal": _("Mudou de atividade principal"),
        "cnaes_secundarios": _("Mudou as atividades secundárias"),
        "razao_social": _("Mudou de razão social"),
        "nome_fantasia": _("Mudou de nome fantasia"),
        "natureza_juridica": _("Mudou de natureza jurídica"),
        "porte": _("Mudou de porte"),
        "capital_social": _("Mudou o capital social"),
        "simples": _("Mudou a opção pelo Simples"),
        "mei": _("Mudou a opção pelo MEI"),
        "situacao_matriz": _("A matriz mudou de situação"),
        "entrada_socio": _("Uma empresa entrou na sociedade"),
        "saida_socio": _("Uma empresa saiu da sociedade"),
        "matriz_filial": _("Mudou entre matriz e filial"),
        "qualificacao_responsavel": _("Mudou o cargo de quem responde por ela"),
        "ente_federativo_responsavel": _("Mudou de ente federativo"),
        "pais": _("Mudou de país"),
        "cidade_exterior": _("Mudou de cidade"),
        "uf": _("Mudou de estado"),
        "dat_inicio_atividade": _("Mudou a data de abertura"),
        "dat_situacao": _("Mudou a data da situação"),
        "dat_situacao_especial": _("Mudou a data da situação especial"),
        "dat_opcao_simples": _("Mudou a data de entrada no Simples"),
        "dat_exclusao_simples": _("Mudou a data de saída do Simples"),
        "dat_opcao_mei": _("Mudou a data de entrada no MEI"),
        "dat_exclusao_mei": _("Mudou a data de saída do MEI"),
    }


def _build_record_events(record: Row, language: Language) -> list[TimelineEvent]:
    _ = language.gettext
    date_columns: list[tuple[str, str, str, str | None]] = [
        ("dat_inicio_atividade", "abertura", _("Abriu"), None),
        ("dat_opcao_simples", "simples", _("Entrou no Simples Nacional"), None),
        ("dat_opcao_mei", "mei", _("Entrou no MEI"), None),
        ("dat_exclusao_mei", "mei", _("Saiu do MEI"), None),
        ("dat_exclusao_simples", "simples", _("Saiu do Simples Nacional"), None),
        ("dat_situacao_especial", "situacao_especial", _("Situação especial"), record["situacao_especial"]),
    ]
    if record["situacao"] != "ATIVA":
        date_columns.append(
            (
                "dat_situacao",
                "situacao",
                labels.format_status(record["situacao"], language),
                record["desc_motivo_situacao"],
            )
        )
    return [
        TimelineEvent(day, change_type, language.format_date(day), title, detail)
        for column, change_type, title, detail in date_columns
        if (day := record[column])
    ]


def _build_change_event(change: Row, language: Language) -> TimelineEvent:
    month, change_type, day = change["mes_referencia"], change["tipo"], change["dat_evento"]
    before, after = (
        _format_change_value(change_type, change[column], language) for column in ("valor_anterior", "valor_novo")
    )
    return TimelineEvent(
        day=day or date.fromisoformat(f"{month}-01"),
        change_type="situacao" if change_type == "baixa" else change_type,
        date_text=language.format_date(day) if day else _format_period(change, language),
        title=get_change_titles(language)[change_type],
        detail={"abertura": None, "removido": None, "entrada_socio": after, "saida_socio": before}.get(
            change_type, f"{before} → {after}"
        ),
    )


def _format_period(change: Row, language: Language) -> str:
    """Return the month of `change`, or both compared months if a month between them was not released."""
    first, last = Month(change["mes_anterior"]), Month(change["mes_referencia"])
    if first.add_months(1) == last:
        return language.format_month(last)
    return language.gettext(
        "Entre %(inicio)s e %(fim)s", inicio=language.format_month(first), fim=language.format_month(last)
    )


def _format_change_value(change_type: str, value: str | None, language: Language) -> str:
    match change_type:
        case _ if not value:
            return language.gettext("(vazio)")
        case _ if change_type.startswith("dat_"):
            return language.format_date(date.fromisoformat(value))
        case "baixa" | "situacao":
            return labels.format_status(value, language)
        case "porte":
            return labels.format_size(value, language)
        case "capital_social":
            return language.format_money(Decimal(value), show_cents=True)
        case "simples" | "mei":
            return language.gettext("Sim") if value == "S" else language.gettext("Não")
        case "cnae_principal" | "cnaes_secundarios":
            return format_cnae(value).replace(",", ", ")
    return value
