"""Error pages, with a translated title, advice and suggested corrections."""

from http import HTTPStatus

from starlette.responses import HTMLResponse

from rfb_assets.explorer.request_context import RELEASE_PARAMETER, RequestContext
from rfb_assets.http_responses import get_http_status
from rfb_assets.identifiers import format_cnpj
from rfb_assets.queries.cnpj import WRONG_CHECK_DIGITS_NOTE
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.market.comparison import ComparedMunicipalityError
from rfb_assets.queries.market.requests import MAX_COMPARED_MUNICIPALITIES

ANY = object()  # in a message's key, matches every error code or every field
FIELD_ALIASES: dict[str | None, str] = {"perto_de": "municipio", "fornecedores": "cnae", "exceto_cnae": "cnae"}


def render_error_page(context: RequestContext, error: AnswerError) -> HTMLResponse:
    title, advice = get_title_and_advice(context, error)
    is_query_parameter = error.field in context.query
    suggestions: list[tuple[str, str]] = [
        (text, context.build_current_url(**_build_corrections(context, error, text)) if is_query_parameter else "")
        for text in error.suggestions
    ]
    if error.field == RELEASE_PARAMETER:
        suggestions = [
            (
                context.language.gettext("Baixar com os dados atuais"),
                context.build_current_url(**{RELEASE_PARAMETER: None}),
            )
        ]
    html = context.render_template(
        "error.html",
        None,
        title=title,
        advice=advice,
        suggestions=suggestions,
        cause=error.message,
        is_retryable=error.code in (Code.UNAVAILABLE, Code.TIMEOUT),
    )
    return HTMLResponse(html, get_page_status(error))


def get_page_status(error: AnswerError) -> HTTPStatus:
    # An unknown value in a page's URL means that the page does not exist. The API reserves 404 for unknown routes.
    return HTTPStatus.NOT_FOUND if error.code is Code.UNKNOWN else get_http_status(error.code)


def render_server_error_page(context: RequestContext) -> HTMLResponse:
    """Return the 500 page. The exception is logged, and is not shown to the user."""
    _ = context.language.gettext
    html = context.render_template(
        "error.html",
        None,
        title=_("Algo deu errado do nosso lado."),
        advice=_("Tente de novo. Se acontecer outra vez, avise quem cuida do servidor."),
        suggestions=[],
        cause="",
        is_retryable=True,
    )
    return HTMLResponse(html, HTTPStatus.INTERNAL_SERVER_ERROR)


def _build_corrections(context: RequestContext, error: AnswerError, suggestion: str) -> dict[str, object]:
    """Return the query parameters that apply `suggestion`. A comparison keeps its other municipalities."""
    if error.field != "municipio":
        return {str(error.field): suggestion}
    municipalities = [suggestion]
    if isinstance(error, ComparedMunicipalityError):
        municipalities = [suggestion if name == error.municipality else name for name in context.query["municipio"]]
    # A suggested municipality includes its state.
    return {"municipio": municipalities, "uf": None}


def get_title_and_advice(
    context: RequestContext, error: AnswerError, default: tuple[str, str] | None = None
) -> tuple[str, str]:
    """Return the title and advice for `error`, looked up by code, then code and field, then field, then `default`."""
    _, input_text = context.language.gettext, context.query.get(error.field or "", [""])[-1].strip()
    suggestion_advice = _("Escolha uma destas opções, ou busque de novo.") if error.suggestions else None
    unreadable_file_message = _("Não foi possível ler este arquivo."), _("Abra-o no Excel e salve como .xlsx ou CSV.")
    messages: dict[object, tuple[str, str]] = {
        (Code.UNAVAILABLE, ANY): (
            _("Os dados não estão disponíveis agora."),
            _("O servidor está ocupado, ou ainda não há um mês publicado. Tente de novo em instantes."),
        ),
        (Code.TIMEOUT, ANY): (_("A consulta demorou demais."), _("Tente de novo, ou escolha um estado ou uma cidade.")),
        (Code.TOO_LARGE, ANY): (
            _("O pedido é grande demais."),
            _("Escolha uma área menor, encurte o texto ou divida a planilha."),
        ),
        (ANY, RELEASE_PARAMETER): (
            _("Os dados mudaram depois que a página foi aberta."),
            _("Recarregue a página, para que o arquivo traga os mesmos números que ela."),
        ),
        (Code.UNKNOWN, "coluna"): (
            _("Não há CNPJs numa coluna com este nome."),
            _("Escolha uma das colunas do arquivo."),
        ),
        (Code.AMBIGUOUS, "arquivo"): (
            _("Mais de uma coluna tem CNPJs."),
            _("Diga qual delas usar, pelo nome ou pelo número."),
        ),
        (Code.UNKNOWN, "arquivo"): (
            _("Não há CNPJs neste arquivo."),
            _(
                "Ponha-os numa coluna com o título CNPJ, ou um em cada linha. Se só tem os nomes das empresas, "
                '<a href="%(endereco)s">ache os CNPJs pelo nome</a>.',
                endereco=context.build_url("/planilha/nomes"),
            ),
        ),
        (ANY, "coluna_nomes"): (
            _("Qual coluna tem os nomes das empresas?"),
            _("Diga qual delas usar, pelo nome ou pelo número."),
        ),
        (ANY, "arquivo_nomes"): unreadable_file_message,
        (ANY, "arquivo"): unreadable_file_message,
        (Code.UNKNOWN, "cnpj"): (
            _("O CNPJ %(texto)s não está no cadastro.", texto=input_text),
            _("Confira o número. Uma empresa recém-aberta só aparece no cadastro do mês seguinte."),
        ),
        (Code.NOT_COMPUTED, "cnpj"): (
            _("O cadastro deste CNPJ veio ilegível neste mês."),
            _(
                "A Receita Federal publicou este cadastro, mas não foi possível lê-lo. "
                "A situação da empresa é desconhecida."
            ),
        ),
        (ANY, "cnpj"): (
            _("“%(texto)s” não é um CNPJ válido.", texto=input_text),
            _("Confira os 14 caracteres, como em 00.000.000/0001-91."),
        ),
        (Code.AMBIGUOUS, "municipio"): (_("Há mais de uma cidade com este nome."), _("Escolha uma delas.")),
        (ANY, "municipio"): (
            _("Não encontramos esta cidade."),
            suggestion_advice or _("Confira o nome, ou digite só o começo dele."),
        ),
        (ANY, "uf"): (_("Não encontramos este estado."), suggestion_advice or _("Use a sigla, como ES.")),
        (Code.AMBIGUOUS, "cnae"): (_("Isto pode ser mais de um tipo de negócio."), _("Escolha um deles.")),
        (Code.NOT_COMPUTED, "cnae"): (
            _("Não há números de mercado para este código."),
            _("Ele falta na classificação que usamos para contar. Busque o negócio pelo nome."),
        ),
        (ANY, "cnae"): (
            _("Não encontramos este tipo de negócio."),
            suggestion_advice or _("Tente uma palavra do dia a dia, como padaria, ou um código CNAE."),
        ),
        (Code.UNKNOWN, None): (_("Esta página não existe."), _("Confira o endereço, ou use a busca.")),
        (ANY, ANY): default
        or (_("Há algo errado neste endereço."), suggestion_advice or _("Volte ao início e refaça a busca.")),
    }
    if error.suggestions:  # an invalid CNAE code has suggestions only if it is retired
        messages[Code.INVALID, "cnae"] = (
            _("Este código saiu de uso."),
            _("As empresas agora se registram nestes outros."),
        )
    if error.message == WRONG_CHECK_DIGITS_NOTE:
        messages[ANY, "cnpj"] = (
            _("Os dígitos verificadores de %(texto)s estão errados.", texto=format_cnpj(input_text)),
            _("Algum dos 14 caracteres foi digitado errado. Confira o número na origem."),
        )
    if error.field == "municipio" and len(context.query.get("municipio", [])) > MAX_COMPARED_MUNICIPALITIES:
        messages[Code.INVALID, "municipio"] = (
            _("Dá para comparar até %(n)s cidades.", n=MAX_COMPARED_MUNICIPALITIES),
            _("Tire uma delas."),
        )
    field = FIELD_ALIASES.get(error.field, error.field)
    keys = ((error.code, ANY), (error.code, field), (ANY, field), (ANY, ANY))
    return next(messages[key] for key in keys if key in messages)
