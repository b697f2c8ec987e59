"""The context of one page request: its URL, its language, URL building and template rendering."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rfb_assets.explorer import charts, labels
from rfb_assets.explorer.language import LOCALES, PORTUGUESE, Language, load_language
from rfb_assets.identifiers import format_cep, format_cnae, format_cnpj
from rfb_assets.queries.field_types import build_repeated_field_error
from rfb_assets.queries.requests import QueryRequest
from rfb_assets.storage.catalog import Release

STATIC_DIRECTORY = Path(__file__).parent / "static"
LANGUAGE_PARAMETER = "idioma"
RELEASE_PARAMETER = "versao"


@dataclass(frozen=True)
class RequestContext:
    """A request's path and query parameters. They hold all page state, including the language, so a URL can be shared.

    `is_standalone` marks a report that is saved as a file, and so has no links.
    """

    path: str = "/"
    query: Mapping[str, list[str]] = field(default_factory=dict)
    is_standalone: bool = False

    @property
    def language(self) -> Language:
        code = self.query.get(LANGUAGE_PARAMETER, [PORTUGUESE])[-1].strip()
        return load_language(code if code in LOCALES else PORTUGUESE)

    def get_parameter(self, name: str) -> str:
        """Return the value of the parameter `name`, or an empty string. Raise if the parameter is repeated."""
        values = self.query.get(name, [])
        if len(values) > 1:
            raise build_repeated_field_error(name, len(values))
        return values[0].strip() if values else ""

    def get_page_number(self) -> int:
        """Return the parameter `pagina`, or 1 if it is not a positive integer."""
        text = self.get_parameter("pagina")
        return max(int(text[:9]), 1) if text.isdecimal() else 1

    def parse_request[R: QueryRequest](self, request_type: type[R], **overrides: object) -> R:
        """Parse the query parameters and `overrides` as `request_type`.

        Unknown parameters, such as those that trackers add to a shared URL, are ignored.
        """
        parameters = {name: values for name, values in self.query.items() if name in request_type.model_fields}
        return request_type.parse(
            **{name: values[0] if len(values) == 1 else values for name, values in parameters.items()} | overrides
        )

    def build_url(self, path: str, /, **query: object) -> str:
        """Return the URL of `path` with the language and `query`, omitting None values. A standalone page gets ""."""
        if self.is_standalone:
            return ""
        language_parameter = {} if self.language.code == PORTUGUESE else {LANGUAGE_PARAMETER: self.language.code}
        query_string = urlencode(
            {name: value for name, value in (language_parameter | query).items() if value is not None}, True, ",/"
        )
        return f"{path}?{query_string}" if query_string else path

    def build_current_url(self, path: str | None = None, /, **overrides: object) -> str:
        """Return the URL of `path`, by default the current one, with the current parameters and `overrides`."""
        return self.build_url(path or self.path, **{**self.query, **overrides})

    def render_template(self, template_name: str, release: Release | None, **variables: object) -> str:
        template = create_template_environment(self.language).get_template(template_name)
        url_variables = {"query": self.query, "build_url": self.build_url, "build_current_url": self.build_current_url}
        return template.render(variables | url_variables, release=release, is_standalone=self.is_standalone).lstrip()


@cache
def create_template_environment(language: Language) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        extensions=["jinja2.ext.do"],
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {
        "_": language.gettext,
        "ngettext": language.ngettext,
        "language": language,
        "category_labels": labels.get_category_labels(language),
        "build_static_url": _build_static_url,
        "read_style_sheet": lambda name="page.css": Markup((STATIC_DIRECTORY / name).read_text(encoding="utf-8")),
    }
    environment.filters |= {
        "format_number": language.format_number,
        "format_estimate": language.format_estimate,
        "format_money": language.format_money,
        "format_date": language.format_date,
        "format_month": language.format_month,
        "format_list": language.format_list,
        "format_residents_per_competitor": lambda per_10k: language.format_number(10_000 / per_10k),
        "format_cnpj": format_cnpj,
        "format_cnae": format_cnae,
        "format_cep": format_cep,
        "get_category": labels.get_category,
        "format_name": partial(labels.format_name, language=language),
        "format_head_office_alert": partial(labels.format_head_office_alert, language=language),
        "format_size": partial(labels.format_size, language=language),
        "format_status": partial(labels.format_status, language=language),
        "format_survival_range": partial(charts.format_survival_range, language=language),
        "render_survival_chart": partial(charts.render_survival_chart, language=language),
        "render_yearly_chart": partial(charts.render_yearly_chart, language=language),
    }
    return environment


@cache
def _build_static_url(name: str) -> str:
    """Return the URL of the static file `name`, with its checksum for cache busting."""
    return f"/static/{name}?v={zlib.crc32((STATIC_DIRECTORY / name).read_bytes()):x}"
