"""Encoding and decoding of an establishment's record, in the schema of minha-receita and BrasilAPI.

`RECORD_SQL` encodes a registry row as one line of text, and `RecordDecoder` decodes it. A record is therefore identical
whether it is read from the index or from the registry.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

from orjson import Fragment

from rfb_assets.identifiers import ROOT_LENGTH
from rfb_assets.queries.session import QuerySession
from rfb_assets.storage.rejects import REJECTED_RECORDS

# A tax option is empty (null in the record) if the company's line in the Simples file is missing or rejected.
_OPTION_SQL = "case when consta_no_simples then case {} when true then 'S' when false then 'N' end end"
_FLAG_COLUMNS = ("eh_matriz", "eh_ativa", "eh_baixa_de_oficio", "opcao_simples", "opcao_mei")
# The fields of a line. Each is the registry's column of that name, unless `_EXPRESSIONS` has it.
LINE_COLUMNS = (
    *("cnpj_completo", "razao_social", "nome_fantasia", "tipo_logradouro", "logradouro", "numero", "complemento"),
    *("bairro", "cep", "uf", "municipio_rfb", "cidade_exterior", "pais", "ente_federativo_responsavel"),
    *("situacao_especial", "dat_situacao_especial", "matriz_filial"),
    *("natureza_juridica", "qualificacao_responsavel", "sk_porte", "sk_situacao_cadastral", "motivo_situacao"),
    *("listed_simples", "listed_mei"),
    *("capital_social", "cnae_principal", "cnaes_secundarios", "dat_situacao", "dat_inicio_atividade"),
    *("dat_opcao_simples", "dat_exclusao_simples", "dat_opcao_mei", "dat_exclusao_mei", "alerta"),
    *_FLAG_COLUMNS,
)
_EXPRESSIONS = {
    "matriz_filial": "coalesce(matriz_filial, if(eh_matriz, 1, 2))",
    **{name: f"nullif({name}, -1)" for name in ("sk_porte", "sk_situacao_cadastral")},
    **{f"listed_{option}": _OPTION_SQL.format(f"opcao_{option}") for option in ("simples", "mei")},
    **{name: f"{name}::tinyint" for name in _FLAG_COLUMNS},
}
_FIELDS = [_EXPRESSIONS.get(name, name) for name in LINE_COLUMNS]
# The raw layer contains no NUL character, so NUL is a safe field separator.
# Raw text is Latin-1, so Unicode's line separator can encode a line feed inside a field.
LINE_FEED_ESCAPE = "\u2028"
RECORD_SQL = f"replace(concat({', chr(0), '.join(_FIELDS)}), chr(10), '{LINE_FEED_ESCAPE}')"

SIZE_LABELS = {"0": "NÃO INFORMADO", "1": "MICRO EMPRESA", "3": "EMPRESA DE PEQUENO PORTE", "5": "DEMAIS"}
ESTABLISHMENT_TYPE_LABELS = {"1": "MATRIZ", "2": "FILIAL"}
OPTION_VALUES = {"S": True, "N": False, "": None}
NO_ACTIVITY = [{"codigo": 0, "descricao": ""}]
REPEATED_SPACES = re.compile("  +")


def split_line(line: str) -> dict[str, str]:
    """Return the fields of `line` by name. A NULL is an empty string."""
    return dict(zip(LINE_COLUMNS, line.replace(LINE_FEED_ESCAPE, "\n").split("\0"), strict=True))


@dataclass(frozen=True, slots=True)
class RecordDecoder:
    """The code labels of one release. The field names are the keys of the index's labels.json."""

    cnaes: dict[str, str]
    municipios: dict[str, str]
    naturezas: dict[str, str]
    motivos: dict[str, str]
    paises: dict[str, str]
    situacoes: dict[str, str]
    ibge: dict[str, int]  # Maps RFB's municipality code to the IBGE code.
    rejected_orders: dict[str, list[str | None]]  # `cnpj_ordem` of rejected lines by root; None if unparsable.

    @classmethod
    def from_session(cls, session: QuerySession) -> Self:
        def fetch_labels(name: str) -> dict[str, str]:
            rows = session.execute(t"select codigo, descricao from codigos_rfb where lista = {name}").fetchall()
            return {code: REPEATED_SPACES.sub(" ", label) for code, label in rows if label}

        statuses_sql = "select sk_situacao_cadastral::text, rotulo_situacao_cadastral from dim_situacao_cadastral"
        municipalities_sql = (
            "select codigo_rfb, sk_municipio from dim_municipio where sk_municipio > 0 and codigo_rfb is not null"
        )
        rejected_sql = t"""
            select cnpj_raiz, list(cnpj_ordem) from {session.database.get_relation(REJECTED_RECORDS):sql}
            where entidade = 'estabelecimentos' and cnpj_raiz is not null group by cnpj_raiz"""
        return cls(
            **{name: fetch_labels(name) for name in ("cnaes", "municipios", "naturezas", "motivos", "paises")},
            situacoes=dict(session.execute(statuses_sql).fetchall()),
            ibge=dict(session.execute(municipalities_sql).fetchall()),
            rejected_orders=dict(session.execute(rejected_sql).fetchall()),
        )

    def is_rejected(self, cnpj: str) -> bool:
        """Return whether a rejected line of this release may be the record of `cnpj`."""
        return any(order in (None, cnpj[ROOT_LENGTH:-2]) for order in self.rejected_orders.get(cnpj[:ROOT_LENGTH], ()))

    def get_municipality_key(self, line: bytes) -> int:
        """Return the `sk_municipio` of the establishment in `line`."""
        return self.ibge.get(line.split(b"\0")[LINE_COLUMNS.index("municipio_rfb")].decode(), -1)

    def decode_record(self, line: bytes) -> dict[str, Any]:
        text = line.decode().replace(LINE_FEED_ESCAPE, " ")
        # fmt: off
        (
            cnpj, legal_name, trade_name, street_type, street, number, complement,
            district, cep, uf, municipality, city_abroad, country, public_owner,
            special_status, special_status_date, establishment_type,
            nature, role, size,
            status, reason,
            simples, mei,
            capital, activity, secondary_codes, status_date, start_date,
            simples_from, simples_until, mei_from, mei_until, alert,
            _, _, _, _, _,
        ) = (REPEATED_SPACES.sub(" ", text) if "  " in text else text).split("\0")
        # fmt: on
        municipality = "" if uf == "EX" else municipality
        secondary_activities = [
            {"codigo": int(code), "descricao": self.cnaes.get(code.zfill(7), "")}
            for code in map(str.strip, secondary_codes.split(","))
            if code.isdecimal()
        ]
        return {
            "cnpj": cnpj,
            "identificador_matriz_filial": int(establishment_type),
            "descricao_identificador_matriz_filial": ESTABLISHMENT_TYPE_LABELS.get(establishment_type),
            "razao_social": legal_name,
            "nome_fantasia": trade_name,
            "situacao_cadastral": int(status) if status else None,
            "descricao_situacao_cadastral": self.situacoes.get(status),
            "data_situacao_cadastral": status_date or None,
            "motivo_situacao_cadastral": int(reason) if reason.isdecimal() else None,
            "descricao_motivo_situacao_cadastral": self.motivos.get(reason),
            "situacao_especial": special_status,
            "data_situacao_especial": special_status_date or None,
            "data_inicio_atividade": start_date or None,
            "cnae_fiscal": int(activity) if activity.isdecimal() else None,
            "cnae_fiscal_descricao": self.cnaes.get(activity),
            "cnaes_secundarios": secondary_activities or NO_ACTIVITY,
            "descricao_tipo_de_logradouro": street_type,
            "logradouro": street.removeprefix(street_type).lstrip(),
            "numero": number,
            "complemento": complement,
            "bairro": district,
            "cep": cep,
            "uf": uf,
            "codigo_municipio": int(municipality) if municipality.isdecimal() else None,
            "codigo_municipio_ibge": self.ibge.get(municipality),
            "municipio": self.municipios.get(municipality),
            "nome_cidade_no_exterior": city_abroad,
            "codigo_pais": int(country) if country.isdecimal() else None,
            "pais": self.paises.get(country),
            "codigo_natureza_juridica": int(nature) if nature.isdecimal() else None,
            "natureza_juridica": self.naturezas.get(nature),
            "qualificacao_do_responsavel": int(role) if role.isdecimal() else 0,  # RFB's code for "not informed"
            "ente_federativo_responsavel": public_owner,
            # The decimal text is serialized verbatim, because a float would round the amount.
            "capital_social": Fragment(capital.removesuffix(".00")) if capital else None,
            "codigo_porte": int(size) if size else None,
            "porte": SIZE_LABELS.get(size),
            "descricao_porte": SIZE_LABELS.get(size, ""),
            "opcao_pelo_simples": OPTION_VALUES[simples],
            "data_opcao_pelo_simples": simples_from or None,
            "data_exclusao_do_simples": simples_until or None,
            "opcao_pelo_mei": OPTION_VALUES[mei],
            "data_opcao_pelo_mei": mei_from or None,
            "data_exclusao_do_mei": mei_until or None,
            "ddd_telefone_1": "",
            "ddd_telefone_2": "",
            "ddd_fax": "",
            "email": None,
            "regime_tributario": (),
            "alerta": alert or None,
        }
