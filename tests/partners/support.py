"""A small ownership graph over June's companies, with seeded persons injected into every field that can hold one."""

import random
import string
import zipfile
from dataclasses import dataclass

from tests.support.pipeline import query_gold

# Each pair is (company, corporate partner). The target has four levels of owners, and two of subsidiaries.
HOLDINGS = [
    *(("target", "parent"), ("parent", "grandparent"), ("grandparent", "level3"), ("level3", "level4")),
    *(("child", "target"), ("grandchild", "child"), ("child", "co_owner"), ("sibling", "parent")),
    *(("cycle1", "cycle2"), ("cycle2", "cycle3"), ("cycle3", "cycle1")),
]
OTHER_COMPANIES = ("same_person", "same_name", "same_cpf", "unreadable", "crowded", "no_partners")
COMPANIES = list(dict.fromkeys([*(name for pair in HOLDINGS for name in pair), *OTHER_COMPANIES]))
BULK_PARTNER_COUNT = 120


@dataclass(frozen=True)
class InjectedPerson:
    name: str
    cpf: str

    @property
    def masked_cpf(self):
        return f"***{self.cpf[3:9]}**"

    @property
    def punctuated_cpf(self):
        return f"{self.cpf[:3]}.{self.cpf[3:6]}.{self.cpf[6:9]}-{self.cpf[9:]}"

    @property
    def pii_values(self):
        return [*self.name.split(), self.cpf, self.punctuated_cpf, self.masked_cpf]


def generate_person(rng):
    digits = [rng.randrange(1, 10) for _ in range(9)]
    for _ in range(2):
        digits.append(sum(digit * weight for weight, digit in enumerate(reversed(digits), 2)) * 10 % 11 % 10)
    # Eight letters also have the form of an alphanumeric root.
    words = ("".join(rng.choices(string.ascii_uppercase, k=8)) for _ in range(2))
    return InjectedPerson(" ".join(words), "".join(map(str, digits)))


_rng = random.Random(24)
OWNER, NAMESAKE, REPRESENTATIVE, FOREIGNER, TRADER, BROKEN = ADULTS = [generate_person(_rng) for _ in range(6)]
MINORS = [generate_person(_rng) for _ in range(4)]
BULK_PARTNERS = [generate_person(_rng) for _ in range(BULK_PARTNER_COUNT)]
SANCTIONED = [generate_person(_rng) for _ in range(10)]
PERSONS = [*ADULTS, *MINORS, *BULK_PARTNERS, *SANCTIONED]


def select_company_cnpjs(data_paths):
    """Return the head office's CNPJ of each name in COMPANIES, and of `sole_trader`."""
    query = """
        select min(cnpj_completo) from estabelecimentos
        where natureza_juridica = ? and cnpj_raiz between '1' and '7' and sk_cnae > 0 and sk_municipio > 0
        group by cnpj_raiz having count(*) = 1 and bool_and(eh_matriz and alerta is null) order by hash(cnpj_raiz)"""
    limited, traders = (query_gold(data_paths, query, nature) for nature in ("2062", "2135"))
    return {name: cnpj for name, (cnpj,) in zip(COMPANIES, limited, strict=False)} | {"sole_trader": traders[0][0]}


def format_partner(cnpj, partner_type, name, document, role="49", age_band="5", country="", representative=None):
    representation = (
        (representative.masked_cpf, representative.name, "16") if representative else ("***000000**", "", "00")
    )
    fields = (cnpj[:8], partner_type, name, document, role, "20200115", country, *representation, age_band)
    return ";".join(f'"{field}"' for field in fields)


def build_partner_lines(cnpjs_by_name, holdings=HOLDINGS, document_length=14):
    def format_company(company, partner, role="22", name="NOME PUBLICADO LTDA"):
        return format_partner(
            cnpjs_by_name[company], "1", name, cnpjs_by_name[partner][:document_length], role, "0", "", REPRESENTATIVE
        )

    target, rng = cnpjs_by_name["target"], random.Random(0)
    return [
        *(format_company(company, partner) for company, partner in holdings),
        format_company("target", "parent"),  # a duplicate
        format_company("child", "child", role="63"),
        format_company("same_name", "sole_trader", name=f"{TRADER.name} {TRADER.cpf}"),
        format_partner(target, "2", OWNER.name, OWNER.masked_cpf),
        format_partner(cnpjs_by_name["same_person"], "2", OWNER.name, OWNER.masked_cpf),
        format_partner(cnpjs_by_name["same_name"], "2", OWNER.name, NAMESAKE.masked_cpf),
        format_partner(cnpjs_by_name["same_cpf"], "2", NAMESAKE.name, OWNER.masked_cpf),
        format_partner(cnpjs_by_name["parent"], "3", FOREIGNER.name, "", "36", "0", "249", REPRESENTATIVE),
        *(
            format_partner(
                cnpjs_by_name["sibling"], "2", minor.name, minor.masked_cpf, role, age_band, "", REPRESENTATIVE
            )
            for minor, (role, age_band) in zip(MINORS, [("22", "1"), ("22", "2"), ("30", "0"), ("22", "")], strict=True)
        ),
        *(
            format_partner(
                cnpjs_by_name["crowded"],
                rng.choice("123"),
                rng.choice([person.name, f"{person.name} {person.cpf}", f"{person.punctuated_cpf} {person.name}"]),
                rng.choice([person.masked_cpf, person.cpf, person.punctuated_cpf]),
                role=rng.choice(["49", person.cpf, person.name]),
                country=rng.choice(["", person.cpf, person.name]),
                representative=rng.choice([None, person]),
            )
            for person in BULK_PARTNERS
        ),
        f'"{cnpjs_by_name["unreadable"][:8]}";"2";"{BROKEN.name}";"{BROKEN.masked_cpf}"',
        f'"{BROKEN.name}";"{BROKEN.masked_cpf}";"49"',
    ]


def write_partner_zips(month_directory, lines):
    with zipfile.ZipFile(month_directory / "Empresas0.zip") as archive:
        extract_code = archive.namelist()[0].split(".")[2]
    for shard in range(10):
        with zipfile.ZipFile(month_directory / f"Socios{shard}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            content = "".join(f"{line}\n" for line in lines[shard::10])
            archive.writestr(f"K3241.K03200Y{shard}.{extract_code}.SOCIOCSV", content.encode("latin-1"))
