"""The registration of every query, from which the HTTP routes, MCP tools, commands and Python methods are generated.

A query's module is imported only when the query is executed, so that `rfb --help` stays fast.
"""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from rfb_assets.queries import requests
from rfb_assets.queries.market import requests as market
from rfb_assets.queries.names.requests import MatchRequest
from rfb_assets.queries.partners.requests import GroupRequest

if TYPE_CHECKING:
    from rfb_assets.queries.market.results import Gaps, Market, MarketStudy, MunicipalityComparison, Ranking, Suggestion
    from rfb_assets.queries.result import QueryResult
    from rfb_assets.queries.session import QuerySession

QUERIES: dict[str, QueryDefinition[Any, Any]] = {}


@dataclass(frozen=True, eq=False)
class QueryDefinition[RequestT: requests.QueryRequest, ResultT]:
    name: str
    summary: str
    request: type[RequestT]
    target: str  # `module:function`; the function takes a session and the request
    _: KW_ONLY
    example: Mapping[str, Any] = field(default_factory=dict)  # a valid request, for the tests that run every query
    cli_argument: str | None = None  # the field that is the command's positional argument
    # The CLI flag of each field whose flag differs from its name.
    cli_flags: Mapping[str, str] = field(default_factory=dict)
    python_arguments: tuple[str, ...] = ()  # the fields that the Python method also accepts by position
    generates_command: bool = True  # requires a QueryResult; False if the command is hand-written or absent
    generates_method: bool = True  # False if the Python method is hand-written or absent

    def execute(self, session: QuerySession, request: RequestT) -> ResultT:
        if isinstance(request, requests.MonthRequest) and request.month:
            from rfb_assets.queries.past_months import open_month

            session = open_month(session, request.month)
        result: ResultT = resolve_name(self.target)(session, request)
        # The result's table may belong to a sibling session.
        session.request = getattr(getattr(result, "table", None), "session", session).request = request
        return result

    def register(self) -> QueryDefinition[RequestT, Any]:
        """Add this definition to `QUERIES`, and return it."""
        QUERIES[self.name] = self
        return self


LOOKUP: QueryDefinition[requests.LookupRequest, QueryResult] = QueryDefinition(
    "lookup",
    "Look up CNPJs or roots: the whole record of each, with labels.",
    requests.LookupRequest,
    "rfb_assets.queries.lookup:look_up_cnpjs",
    example={"cnpjs": "00000000000191"},
    cli_argument="cnpjs",
    generates_command=False,
    generates_method=False,
).register()
SANCTIONS: QueryDefinition[requests.SanctionsRequest, QueryResult] = QueryDefinition(
    "sanctions",
    "List the sanctions in CGU's CEIS and CNEP of CNPJs or roots: type, scope, authority, dates, and whether in force.",
    requests.SanctionsRequest,
    "rfb_assets.queries.sanctions:list_sanctions",
    example={"cnpjs": "00000000000191"},
    cli_argument="cnpjs",
    generates_method=False,
).register()
GROUP: QueryDefinition[GroupRequest, QueryResult] = QueryDefinition(
    "group",
    "List who owns a company, what it owns, and what else its owners own.",
    GroupRequest,
    "rfb_assets.queries.partners.group:list_group",
    example={"cnpj": "00000000000191"},
    cli_argument="cnpj",
    python_arguments=("cnpj", "profundidade"),
).register()
SEARCH: QueryDefinition[requests.SearchRequest, QueryResult] = QueryDefinition(
    "search",
    "Find establishments by a name, even a misspelt one, and by filters, a page at a time.",
    requests.SearchRequest,
    "rfb_assets.queries.search:search_establishments",
    example={"uf": "ES"},
    cli_argument="words",
    python_arguments=("words",),
).register()
MATCH: QueryDefinition[MatchRequest, QueryResult] = QueryDefinition(
    "match",
    "Find the CNPJ of each company name in a list, with a score. A name in doubt gets candidates instead.",
    MatchRequest,
    "rfb_assets.queries.names.match:match_names",
    example={"nomes": "Casa das Cores"},
    cli_argument="nomes",
    generates_method=False,
).register()
EXPORT: QueryDefinition[requests.ExportRequest, QueryResult] = QueryDefinition(
    "export",
    "List every establishment that matches the filters.",
    requests.ExportRequest,
    "rfb_assets.queries.export:export_establishments",
    example={"municipio": "Fundão/ES"},
    generates_command=False,
    generates_method=False,
).register()
COUNT: QueryDefinition[requests.CountRequest, QueryResult] = QueryDefinition(
    "count",
    "Count the establishments that match the filters, in total or by group.",
    requests.CountRequest,
    "rfb_assets.queries.count:count_establishments",
    example={"por": "uf"},
    python_arguments=("por",),
).register()
SERIES: QueryDefinition[requests.SeriesRequest, QueryResult] = QueryDefinition(
    "series",
    "Count openings and closings by month, with the location, activity and MEI option at the time of each.",
    requests.SeriesRequest,
    "rfb_assets.queries.series:build_monthly_series",
    example={"uf": "ES", "por": "mei"},
    cli_flags={"desde": "--from", "ate": "--to"},
    python_arguments=("por",),
).register()
CHANGES: QueryDefinition[requests.ChangesRequest, QueryResult] = QueryDefinition(
    "changes",
    "List what changed in each month, against the nearest earlier month.",
    requests.ChangesRequest,
    "rfb_assets.queries.changes:list_changes",
    cli_argument="cnpjs",
    cli_flags={"desde": "--from", "ate": "--to"},
    generates_method=False,
).register()
SQL: QueryDefinition[requests.SqlRequest, QueryResult] = QueryDefinition(
    "sql",
    "Run one read-only query over the gold tables. The query `show tables` lists them.",
    requests.SqlRequest,
    "rfb_assets.queries.user_sql:execute_user_sql",
    example={"query": "from dim_porte"},
    cli_argument="query",
    python_arguments=("query",),
).register()
CNAE: QueryDefinition[market.CnaeRequest, list[Market]] = QueryDefinition(
    "cnae",
    "Find the CNAE codes of a business type, from everyday words in Portuguese.",
    market.CnaeRequest,
    "rfb_assets.queries.market.activities:search_markets",
    example={"words": "tintas"},
    python_arguments=("words",),
    generates_command=False,
).register()
WHERE: QueryDefinition[market.WhereRequest, Ranking] = QueryDefinition(
    "where",
    "Rank the municipalities of a state, a radius or the country by how under-served a market is in each.",
    market.WhereRequest,
    "rfb_assets.queries.market.ranking:rank_municipalities",
    example={"cnae": "4741500", "uf": "ES"},
    generates_command=False,
    generates_method=False,
).register()
STUDY: QueryDefinition[market.StudyRequest, MarketStudy] = QueryDefinition(
    "study",
    "Study a market in one municipality: its competitors, surroundings, survival and suppliers.",
    market.StudyRequest,
    "rfb_assets.queries.market.study:build_market_study",
    example={"cnae": "4741500", "municipio": "Fundão/ES"},
    python_arguments=("cnae", "municipio"),
    generates_command=False,
).register()
COMPARE: QueryDefinition[market.CompareRequest, MunicipalityComparison] = QueryDefinition(
    "compare",
    "Compare a market in up to five municipalities, side by side.",
    market.CompareRequest,
    "rfb_assets.queries.market.comparison:compare_municipalities",
    example={"cnae": "4741500", "municipio": ["Fundão/ES", "São Paulo/SP"]},
    python_arguments=("cnae", "municipio"),
    generates_command=False,
).register()
GAPS: QueryDefinition[market.GapsRequest, Gaps] = QueryDefinition(
    "gaps",
    "List the business types that a municipality lacks most, against similar municipalities.",
    market.GapsRequest,
    "rfb_assets.queries.market.gaps:find_market_gaps",
    example={"municipio": "Fundão/ES"},
    python_arguments=("municipio", "uf"),
    generates_command=False,
).register()
SUGGEST: QueryDefinition[market.SuggestRequest, list[Suggestion]] = QueryDefinition(
    "suggest",
    "Complete the start of a business type, a municipality, an establishment's name or a CNPJ.",
    market.SuggestRequest,
    "rfb_assets.queries.market.suggestions:get_suggestions",
    example={"words": "padaria"},
    generates_command=False,
    generates_method=False,
).register()
