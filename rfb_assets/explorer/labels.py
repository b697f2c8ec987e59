"""Display labels for the registry's codes and for the market verdicts."""

from rfb_assets.explorer.language import Language
from rfb_assets.queries.market.results import Gap, NearbyMunicipality, RankedMunicipality

MASKED_CPF = "***.***.***-**"
HEAD_OFFICE_PREFIX = "MATRIZ: "


def get_category(municipality: RankedMunicipality | NearbyMunicipality | Gap) -> str:
    """Return the display category of `municipality`, from its `avaliacao`.

    `na_media` becomes `abaixo` or `acima` if the active count differs from the expected count by at least 1.
    """
    if (
        municipality.avaliacao != "na_media"
        or municipality.esperados is None
        or abs(municipality.ativos - municipality.esperados) < 1
    ):
        return municipality.avaliacao
    return "abaixo" if municipality.ativos < municipality.esperados else "acima"


def get_category_labels(language: Language) -> dict[str, str]:
    _ = language.gettext
    return {
        "carente": _("Pouca concorrência"),
        "abaixo": _("Abaixo, pode ser acaso"),
        "na_media": _("Na média"),
        "acima": _("Acima, pode ser acaso"),
        "concorrido": _("Muita concorrência"),
        "sem_base": _("Sem base de comparação"),
    }


def format_name(name: str | None, language: Language) -> str:
    """Return `name` without the masked CPF that ends many sole proprietors' names, or a placeholder if it is empty."""
    return (name or "").removesuffix(MASKED_CPF).strip() or language.gettext("Sem nome no cadastro")


def format_size(code: str | None, language: Language) -> str:
    _ = language.gettext
    labels = {"MICRO": _("Microempresa"), "PEQUENA": _("Pequeno porte"), "DEMAIS": _("Demais")}
    return labels.get(code or "", _("Não informado"))


def format_head_office_alert(alert: str | None, language: Language) -> str:
    """Return the part of `alert`, an `alerta` value, that concerns the head office, or an empty string."""
    head_office_alert = (alert or "").partition(HEAD_OFFICE_PREFIX)[2]
    return (
        language.gettext("Matriz: %(alerta)s", alerta=head_office_alert.replace(HEAD_OFFICE_PREFIX, "").lower())
        if head_office_alert
        else ""
    )


def format_status(code: str | None, language: Language) -> str:
    _ = language.gettext
    labels = {
        "ATIVA": _("Ativa"),
        "BAIXADA": _("Baixada"),
        "INAPTA": _("Inapta"),
        "SUSPENSA": _("Suspensa"),
        "NULA": _("Nula"),
    }
    return labels.get(code or "", _("Não informado"))
