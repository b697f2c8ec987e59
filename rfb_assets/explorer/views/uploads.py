"""The upload form, and the supplier check of an uploaded list of CNPJs."""

import textwrap
from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated
from urllib.parse import quote, unquote

from fastapi import APIRouter, Depends
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response

from rfb_assets.explorer.dependencies import ContextDependency, RunnerDependency
from rfb_assets.explorer.downloads import MAX_DOWNLOAD_ROW_COUNT, create_file_response
from rfb_assets.explorer.language import Language
from rfb_assets.explorer.request_context import RequestContext
from rfb_assets.explorer.supplier_check import SupplierCheck
from rfb_assets.queries import cnpj, lookup
from rfb_assets.queries.cnpj import CnpjList, LookupStatus, SkipReason
from rfb_assets.queries.definitions import LOOKUP
from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.input_files.cnpj_lists import parse_list
from rfb_assets.queries.removed import REMOVED_NOTE
from rfb_assets.queries.requests import LookupRequest
from rfb_assets.queries.result import LazyTable, QueryResult
from rfb_assets.queries.session import QuerySession

MAX_NAMED_LINE_COUNT = 10  # the summary is sent in a header; the workbook lists every skipped line

router = APIRouter()


@dataclass(frozen=True)
class UploadForm:
    file_name: str
    content: bytes
    column: str | None
    expand_roots: bool
    accepts_json: bool


async def parse_upload_form(request: Request) -> UploadForm:
    async with request.form(max_files=1) as form:
        file, column = form.get("arquivo"), str(form.get("coluna", "")).strip()
        if not isinstance(file, UploadFile):
            raise AnswerError(Code.INVALID, "Expected a file in the form field arquivo, got none.", "arquivo")
        accepts_json = request.headers.get("Accept") == "application/json"
        return UploadForm(file.filename or "", await file.read(), column or None, "filiais" in form, accepts_json)


@router.get("/planilha")
async def show_upload_form(request: Request, context: ContextDependency) -> Response:
    return HTMLResponse(context.render_template("upload.html", None, max_bytes=request.app.state.max_upload_bytes))


@router.post("/planilha")
async def look_up_upload(
    upload: Annotated[UploadForm, Depends(parse_upload_form)],
    context: ContextDependency,
    execute_query: RunnerDependency,
) -> Response:
    return await execute_query(lambda session: _create_lookup_response(session, context, upload))


def _create_lookup_response(session: QuerySession, context: RequestContext, upload: UploadForm) -> Response:
    try:
        cnpj_list = parse_list(upload.content, upload.file_name, upload.column)
    except AnswerError as error:
        field = "coluna" if (error.code, error.field) == (Code.UNKNOWN, "column") else "arquivo"
        raise AnswerError(error.code, error.message, field, error.suggestions) from error
    _validate_row_count(len(cnpj_list.entries))
    result = LOOKUP.execute(session, LookupRequest.parse(cnpjs=cnpj_list, filiais=upload.expand_roots))
    if upload.expand_roots:
        _validate_row_count(session.count_rows(result.table.query))
    language = context.language
    table, counts = _translate_notes(result.table, language), _count_outcomes(result, language)
    check = SupplierCheck.from_table(table, language)
    table = check.build_workbook_table(table, counts, language)
    response = create_file_response(table, ".xlsx", PurePath(upload.file_name).stem, "rfb")
    sentences = [f"{label}: {language.format_number(count)}." for label, count in counts.items()]
    summary = " ".join([*sentences, *summarize_skipped_lines(cnpj_list, language)])
    if not upload.accepts_json:
        response.headers["X-Summary"] = quote(summary)
        return response
    # The server keeps no upload, so the page gets the report and the workbook in one response.
    assert isinstance(response, FileResponse)
    content = {
        "report": context.render_template("upload/result.html", session.release, check=check, summary=summary),
        "name": unquote(response.headers["Content-Disposition"].partition("''")[2]),
        "type": response.media_type,
        "file": b64encode(Path(response.path).read_bytes()).decode(),
    }
    return JSONResponse(content, background=response.background)


def _validate_row_count(row_count: int) -> None:
    if row_count > MAX_DOWNLOAD_ROW_COUNT:
        message = f"Expected at most {MAX_DOWNLOAD_ROW_COUNT:,} rows, got {row_count:,}. Use `rfb lookup --file`."
        raise AnswerError(Code.TOO_LARGE, message)


def _count_outcomes(result: QueryResult, language: Language) -> dict[str, int]:
    """Return the nonzero numbers of uploaded rows with each lookup status and each alert in `result`, by label."""
    _ = language.gettext
    labels = {
        LookupStatus.FOUND: _("Encontrados"),
        LookupStatus.NOT_FOUND: _("Fora do cadastro"),
        LookupStatus.REMOVED: _("Fora do cadastro"),
        LookupStatus.UNREADABLE: _("Ilegíveis no cadastro deste mês"),
        LookupStatus.INVALID: _("Inválidos"),
        LookupStatus.ROUNDED: _("Arredondados pela planilha"),
        LookupStatus.AMBIGUOUS: _("Ambíguos"),
    }
    alert_counts = lookup.count_alerts(result)
    unregistered_alert_count = result.table.session.count_rows(
        t"from ({result.table.query:sql}) where alerta is not null and resultado <> {LookupStatus.FOUND.value}"
    )
    outcome_counts: Counter[str] = Counter()
    for name, count in result.outcomes.items():
        outcome_counts[labels[LookupStatus(name)]] += count
    counts = dict(outcome_counts) | {
        _("Encontrados, mas não ativos"): alert_counts.inactive_count,
        _("Em situação especial"): alert_counts.special_status_count,
        _("Com alerta"): alert_counts.alert_count + unregistered_alert_count,
    }
    return {label: count for label, count in counts.items() if count}


def summarize_skipped_lines(cnpj_list: CnpjList, language: Language) -> list[str]:
    """Return a sentence that names the skipped lines of `cnpj_list`, if any.

    The sentence is unescaped, because gettext escapes its arguments for HTML and the page inserts the summary as text.
    """
    _ = language.gettext
    descriptions: list[str] = []
    for skipped_line in cnpj_list.skipped_lines[:MAX_NAMED_LINE_COUNT]:
        text = textwrap.shorten(skipped_line.text, 30, placeholder="…")
        if skipped_line.reason is SkipReason.SHEET:
            descriptions.append(_("a aba “%(aba)s”", aba=skipped_line.sheet).unescape())
        else:
            descriptions.append(_("a linha %(linha)s (%(texto)s)", linha=skipped_line.line, texto=text).unescape())
    if len(cnpj_list.skipped_lines) > MAX_NAMED_LINE_COUNT:
        descriptions.append("…")
    if not descriptions:
        return []
    return [_("Fora da lista: %(linhas)s. Veja a aba linhas_ignoradas.", linhas=", ".join(descriptions)).unescape()]


def _translate_notes(table: LazyTable, language: Language) -> LazyTable:
    _ = language.gettext
    translations = {
        cnpj.WRONG_CHECK_DIGITS_NOTE: _("Os dígitos verificadores estão errados."),
        cnpj.ROUNDED_NOTE: _("A planilha arredondou este número. Copie-o de novo da origem, como texto."),
        cnpj.CPF_NOTE: _("Isto é um CPF. O cadastro só tem empresas."),
        cnpj.CPF_OR_CNPJ_NOTE: _("Pode ser um CPF ou um CNPJ sem os zeros. Se for CNPJ, escreva os 14 dígitos."),
        cnpj.ZEROS_RESTORED_NOTE: _("Os zeros à esquerda foram repostos."),
        cnpj.MALFORMED_NOTE: _("Não é um CNPJ (14 caracteres) nem uma raiz (8)."),
        cnpj.EMPTY_CELL_NOTE: _("A célula está vazia."),
        cnpj.PLACEHOLDER_NOTE: _("É um preenchimento, não um CNPJ. Se for uma raiz, escreva-a com os pontos."),
        cnpj.SHORT_NUMBER_NOTE: _("Um número curto entre CNPJs completos. Se for uma raiz, escreva os 8 dígitos."),
        lookup.AMBIGUITY_NOTE: _("Pode ser uma raiz ou um CNPJ sem os zeros. Escreva-o inteiro, com a pontuação."),
        lookup.UNREADABLE_NOTE: _("A Receita publicou este registro ilegível neste mês. A situação é desconhecida."),
        lookup.COMPANY_UNREADABLE_NOTE: _("O registro da empresa veio ilegível: faltam o nome, o porte e a natureza."),
        lookup.SIMPLES_UNREADABLE_NOTE: _(
            "O registro do Simples veio ilegível: as opções Simples e MEI são desconhecidas."
        ),
        lookup.ESTABLISHMENT_UNREADABLE_NOTE: _("O registro de um estabelecimento desta empresa veio ilegível."),
        lookup.HEAD_OFFICE_ONLY_NOTE: _("É uma raiz: esta é a matriz. A empresa tem outros estabelecimentos."),
        lookup.NO_HEAD_OFFICE_NOTE: _("É uma raiz cuja matriz não está no cadastro: esta é uma filial."),
        lookup.REPEATED_ROW_NOTE: _("Outro estabelecimento desta raiz. Os valores da sua planilha se repetem."),
    }
    removal_note = _("A Receita não lista este CNPJ desde {}. Este é o último registro.")
    translations |= dict(zip(REMOVED_NOTE.split("{}"), removal_note.split("{}"), strict=True))
    return replace_notes(table, translations)


def replace_notes(table: LazyTable, translations: Mapping[str, str]) -> LazyTable:
    """Apply `translations`, which are keyed by English text, to `observacao`. One value may hold several notes."""
    note = t"observacao"
    for english, translation in translations.items():
        note = t"replace({note}, {english}, {translation})"
    return table.wrap_query(lambda query: t"select * replace ({note} as observacao) from ({query:sql})")
