"""All settings, typed and validated together. Values come from the environment or `.env`; an empty value is unset."""

import ipaddress
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from rfb_assets import system_resources
from rfb_assets.errors import RfbError
from rfb_assets.identifiers import parse_cnae_subclass
from rfb_assets.storage.paths import DataPaths

# The last path segment is the share's published token, not a secret.
OFFICIAL_RFB_SHARE = "https://arquivos.receitafederal.gov.br/public.php/dav/files/YggdBLfdninEJX9/"
OFFICIAL_BD_API = "https://basedosdados.org/api/tables/downloadTable"
OFFICIAL_IBGE_INCOME_INDEX = (
    "https://ftp.ibge.gov.br/Censos/Censo_Demografico_2022/Agregados_por_Setores_Censitarios_Rendimento_do_Responsavel/"
)
OFFICIAL_CGU_HOST = "https://dadosabertos-download.cgu.gov.br/PortalDaTransparencia/saida/"
MIN_DUCKDB_MEMORY_BYTES = 256 * 10**6


def is_url(location: str) -> bool:
    return "://" in location


def strip_credentials(location: str) -> str:
    """Return `location` without its user name and password, for use in a log or a message."""
    return re.sub(r"(?<=://)[^/]*@", "", location)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _validate_url(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:  # the original message may contain a password
        raise ValueError("is not a valid URL. Percent-encode any punctuation in a password") from None
    if not parts.hostname or not (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))):
        raise ValueError("must be an https:// URL (plain http:// is for loopback only)")
    return url


def _to_absolute_path(directory: str | Path) -> Path:
    return Path(directory).expanduser().absolute()


def _validate_data_directory(directory: str | Path) -> Path:
    path = _to_absolute_path(directory)
    if re.search(r"[*?\[]", str(path)):
        raise ValueError(f"{path} contains *, ? or [, which Parquet readers interpret as a wildcard")
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, not a directory")
    return path


def _validate_data_root(location: str) -> str:
    if not is_url(location):
        return str(_validate_data_directory(location))
    if not re.match(r"s3://[^/]+", location):
        raise ValueError("must be a directory or s3://bucket/prefix")
    return location.rstrip("/")


def _validate_source_location(location: str) -> str:
    return _validate_url(location) if is_url(location) else str(_to_absolute_path(location))


def _validate_cnae_subclass(text: object) -> str:
    if not (digits := parse_cnae_subclass(str(text))):
        raise ValueError(f"'{text}' is not a CNAE subclass such as 4741500 or 4741-5/00")
    return digits


def _replace_decimal_comma(value: object) -> object:
    return value.replace(",", ".") if isinstance(value, str) else value


SourceLocation = Annotated[str, AfterValidator(_validate_source_location)]
CnaeSubclass = Annotated[str, BeforeValidator(_validate_cnae_subclass)]
FiniteFloat = Annotated[float, BeforeValidator(_replace_decimal_comma), Field(allow_inf_nan=False)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore", frozen=True
    )

    raiz_dados: Annotated[str, AfterValidator(_validate_data_root)] = "dados"
    raiz_dados_local: Path = Path("dados")
    rfb_origem: SourceLocation = Field(OFFICIAL_RFB_SHARE, repr=False)
    bd_origem: SourceLocation = Field(OFFICIAL_BD_API, repr=False)
    ibge_origem: SourceLocation | None = Field(None, repr=False)
    cgu_origem: SourceLocation = Field(OFFICIAL_CGU_HOST, repr=False)
    rfb_sancoes: bool = False

    rfb_max_taxa_rejeito: FiniteFloat = Field(0.0001, ge=0, le=1)
    rfb_meses_retidos: int = Field(2, ge=1)
    rfb_manter_zips: bool = False
    rfb_socios: bool = False

    rfb_conexoes: int = Field(4, ge=1, le=16)
    rfb_max_retomadas: int = Field(50, ge=0)
    rfb_tempo_limite_total_s: FiniteFloat = Field(3600, gt=0)

    rfb_sensor_ativo: bool = False
    rfb_sensor_intervalo_s: int = Field(3600, ge=1)
    rfb_espera_s: int = Field(3600, ge=0)
    rfb_max_tentativas: int = Field(8, ge=1)
    rfb_webhook_url: SecretStr | None = None

    duckdb_memory_limit: ByteSize = Field(
        default_factory=lambda: ByteSize(system_resources.get_default_duckdb_memory_limit())
    )
    duckdb_threads: int = Field(default_factory=system_resources.get_cpu_count, ge=1)

    ano_populacao: int | None = Field(None, ge=1900, le=2200)
    caso_cnae_alvo: CnaeSubclass = "4741500"
    caso_municipio: str = "FUNDÃO"
    caso_uf: Annotated[str, AfterValidator(str.upper)] = Field("ES", pattern=r"^[A-Za-z]{2}$")
    caso_cnaes_fornecedores: Annotated[tuple[CnaeSubclass, ...], NoDecode] = ("2071100", "4679601", "4679699")
    raio_fornecedores_km: FiniteFloat = Field(100, ge=0)

    rfb_destino_s3: str | None = Field(None, pattern=r"^s3://[^/]+")
    rfb_s3_apenas_gold: bool | None = None  # if unset, raw files are uploaded only to a bucket verified as private
    # boto3 reads the AWS_* variables from the environment, but not from .env.
    aws_profile: str | None = None
    aws_access_key_id: SecretStr | None = None
    aws_secret_access_key: SecretStr | None = None
    aws_session_token: SecretStr | None = None
    aws_endpoint_url: str | None = None
    aws_endpoint_url_s3: str | None = None
    aws_region: str | None = None
    aws_default_region: str | None = None
    aws_s3_addressing_style: Literal["path", "virtual"] | None = None
    motherduck_token: SecretStr | None = None
    motherduck_banco: str | None = None

    rfb_api_token: SecretStr | None = Field(None, min_length=16)
    rfb_api_publica: bool = False
    rfb_api_hosts: Annotated[tuple[str, ...], NoDecode] = ()
    rfb_api_log_acesso: bool = False
    rfb_api_tempo_limite_s: FiniteFloat = Field(30, gt=0)
    rfb_pasta_indice: Annotated[Path, AfterValidator(_to_absolute_path)] | None = None

    @field_validator("raiz_dados_local")
    @classmethod
    def _validate_local_directory(cls, directory: Path, info: ValidationInfo) -> Path:
        return _validate_data_directory(directory) if is_url(info.data.get("raiz_dados", "")) else directory

    @field_validator("motherduck_banco")
    @classmethod
    def _require_motherduck_token(cls, database: str | None, info: ValidationInfo) -> str | None:
        if database and not info.data.get("motherduck_token"):
            raise ValueError("needs MOTHERDUCK_TOKEN too")
        return database

    @field_validator("caso_cnaes_fornecedores", "rfb_api_hosts", mode="before")
    @classmethod
    def _split_list(cls, items: object) -> object:
        return re.findall(r"[^,;\s]+", items) if isinstance(items, str) else items

    @field_validator("rfb_s3_apenas_gold")
    @classmethod
    def _validate_gold_only(cls, gold_only: bool | None, info: ValidationInfo) -> bool | None:
        if gold_only and is_url(info.data.get("raiz_dados", "")):
            raise ValueError("applies only to RFB_DESTINO_S3. A bucket in RAIZ_DADOS must also store the manifests")
        return gold_only

    @field_validator("rfb_webhook_url")
    @classmethod
    def _validate_webhook_url(cls, url: SecretStr | None) -> SecretStr | None:
        return url and SecretStr(_validate_url(url.get_secret_value()))

    @field_validator("duckdb_memory_limit")
    @classmethod
    def _validate_memory_limit(cls, limit: ByteSize) -> ByteSize:
        if limit < MIN_DUCKDB_MEMORY_BYTES:
            raise ValueError(f"must be at least 256MB, got {int(limit)} bytes. Include the unit, as in 5GB")
        return limit

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Return the validated settings, or raise one `RfbError` that names every invalid setting and no secret."""
        try:
            return cls(**overrides)
        except UnicodeError:
            raise RfbError(f"{Path('.env').absolute()} is not UTF-8 text. Save it again as UTF-8.") from None
        except ValidationError as error:
            messages = [
                f"  {str(detail['loc'][0]).upper()}: {detail['msg'].removeprefix('Value error, ')}"
                for detail in error.errors()
            ]
            raise RfbError("\n".join(["Fix these settings, in the environment or in .env:", *messages])) from None

    @property
    def income_source(self) -> str | None:
        """The URL or directory of the income file. With a custom BD_ORIGEM, IBGE is used only if IBGE_ORIGEM is set."""
        if self.ibge_origem:
            return self.ibge_origem
        if self.bd_origem == OFFICIAL_BD_API:
            return OFFICIAL_IBGE_INCOME_INDEX
        return None if is_url(self.bd_origem) else self.bd_origem

    @property
    def sync_url(self) -> str | None:
        """The URL of the bucket that every run uploads to, if there is one."""
        return self.raiz_dados if is_url(self.raiz_dados) else self.rfb_destino_s3

    @property
    def publishes_to_motherduck(self) -> bool:
        """Whether MOTHERDUCK_BANCO is set. MOTHERDUCK_TOKEN is insufficient, as other tools also use that variable."""
        return bool(self.motherduck_banco)

    @property
    def data_directory(self) -> Path:
        return self.raiz_dados_local if is_url(self.raiz_dados) else Path(self.raiz_dados)

    @cached_property
    def data_paths(self) -> DataPaths:
        """The paths in `data_directory`. The instance is cached, so that all callers share one checksum cache."""
        return DataPaths(self.data_directory)

    def __copy__(self) -> Self:
        """Return a copy without `data_paths`, because `model_copy` may change the data directory."""
        copy = super().__copy__()
        vars(copy).pop("data_paths", None)
        return copy
