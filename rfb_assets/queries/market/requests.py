"""The request models of the market queries."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from rfb_assets.queries.errors import AnswerError, Code
from rfb_assets.queries.field_types import (
    CommaSeparatedValues,
    FilterValue,
    Kilometres,
    QueryRequest,
    RepeatedValues,
    Text,
    Words,
    validate_radius,
)

MARKET_DESCRIPTION = "A business type, such as padaria, or CNAE codes. Several count as one market."
MUNICIPALITY_DESCRIPTION = "A name, name/UF, IBGE id or RFB code."
MAX_COMPARED_MUNICIPALITIES = 5


class CnaeRequest(QueryRequest):
    words: Words = Field(description="Search terms for a business type, or a CNAE code or prefix.")


class WhereRequest(QueryRequest):
    cnae: CommaSeparatedValues = Field(min_length=1, description=MARKET_DESCRIPTION)
    uf: CommaSeparatedValues = Field(
        (), description="Only the municipalities of this state. With no state and no radius, the whole country."
    )
    perto_de: FilterValue | None = Field(None, description="The municipality at the center of raio.")
    raio: Kilometres | None = Field(
        None, description="Only municipalities whose seat is within this many km of perto_de."
    )
    limit: int | None = Field(None, ge=1, le=10_000, description="The maximum number of municipalities to return.")

    @model_validator(mode="after")
    def _validate_radius(self) -> Self:
        validate_radius(self.perto_de, self.raio)
        return self


class StudyOptions(QueryRequest):
    cnae: CommaSeparatedValues = Field((), description=f"{MARKET_DESCRIPTION} By default, CASO_CNAE_ALVO.")
    uf: FilterValue | None = Field(None, description="The municipality's state, if its name is ambiguous.")
    fornecedores: CommaSeparatedValues = Field(
        (), description="The suppliers' CNAEs. By default, those of the business type."
    )
    raio: Kilometres | None = Field(None, description="The search radius, in km. By default, RAIO_FORNECEDORES_KM.")


class StudyRequest(StudyOptions):
    municipio: FilterValue | None = Field(
        None, description=f"The municipality. {MUNICIPALITY_DESCRIPTION} By default, CASO_MUNICIPIO."
    )

    @model_validator(mode="after")
    def _validate_municipality(self) -> Self:
        if self.uf and not self.municipio:
            message = f"Expected a municipality, got only the state {self.uf}. To rank a state, use `rfb where`."
            raise AnswerError(Code.INVALID, message, "municipio")
        return self


class ReportRequest(StudyOptions):
    """A request for a study if `municipio` has at most one value, and otherwise for a comparison."""

    municipio: RepeatedValues = Field(
        (),
        description=f"The municipality. {MUNICIPALITY_DESCRIPTION} "
        f"Repeat it to compare up to {MAX_COMPARED_MUNICIPALITIES}. By default, CASO_MUNICIPIO.",
    )

    @field_validator("municipio")
    @classmethod
    def _validate_municipalities(cls, municipalities: tuple[str, ...]) -> tuple[str, ...]:
        if len(municipalities) > MAX_COMPARED_MUNICIPALITIES:
            raise ValueError(
                f"A comparison takes at most {MAX_COMPARED_MUNICIPALITIES} municipalities, got {len(municipalities)}"
            )
        return municipalities

    def build_study_request(self, municipality: str | None) -> StudyRequest:
        return StudyRequest.parse(**dict(self) | {"municipio": municipality})

    def resolve_request(self) -> StudyRequest | CompareRequest:
        if len(self.municipio) > 1:
            return CompareRequest.parse(**dict(self))
        return self.build_study_request(next(iter(self.municipio), None))


class CompareRequest(ReportRequest):
    """A request to compare up to five municipalities."""

    municipio: RepeatedValues = Field(
        min_length=1,
        description=f"One to {MAX_COMPARED_MUNICIPALITIES} municipalities, each as: {MUNICIPALITY_DESCRIPTION}",
    )


class GapsRequest(QueryRequest):
    municipio: FilterValue = Field(description=f"The municipality. {MUNICIPALITY_DESCRIPTION}")
    uf: FilterValue | None = Field(None, description="The municipality's state, if its name is ambiguous.")


class SuggestRequest(QueryRequest):
    words: Text = Field(description="The text to complete: a business type, a municipality, both, a name or a CNPJ.")
