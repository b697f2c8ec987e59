"""The request of the `group` query."""

from pydantic import Field

from rfb_assets.queries.field_types import QueryRequest, Text


class GroupRequest(QueryRequest):
    cnpj: Text = Field(description="The company's CNPJ or root.")
    profundidade: int = Field(3, ge=1, le=10, description="The number of ownership links to follow from the company.")
