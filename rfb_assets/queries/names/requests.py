"""The request model of `match`."""

from pydantic import Field

from rfb_assets.queries.field_types import CnpjValues, FilterValue, QueryRequest


class MatchRequest(QueryRequest):
    # This field accepts a file as a list of CNPJs does, but the file is parsed as a NameList.
    nomes: CnpjValues = Field(
        description="Company names, legal or trade. A file may add municipio, uf and cep columns."
    )
    uf: FilterValue | None = Field(None, description="The state of each name whose row has no location.")
    municipio: FilterValue | None = Field(None, description="The municipality of each name whose row has no location.")
