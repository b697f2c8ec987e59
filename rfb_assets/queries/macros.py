"""DuckDB macros that normalize text for comparison. Every session loads these and the dbt project's macros."""

DISTRICT_ABBREVIATIONS = {
    "JARDIM": "JD JDM JARD",
    "VILA": "VL",
    "PARQUE": "PQ PQE PRQ PARQ",
    "RESIDENCIAL": "RES RESID",
    "CONJUNTO": "CJ CJTO CONJ",
    "HABITACIONAL": "HAB",
    "LOTEAMENTO": "LOT",
    "CONDOMINIO": "COND",
    "CHACARA": "CH CHAC",
    "CIDADE": "CID",
    "DISTRITO": "DIST DISTR",
    "INDUSTRIAL": "IND INDL",
    "BALNEARIO": "BAL BALN",
    "FAZENDA": "FAZ",
    "NUCLEO": "NUC",
    "POVOADO": "POV",
    "SETOR": "ST SET",
    "SANTA": "STA",
    "SANTO": "STO",
    "SENHORA": "SRA",
    "PRESIDENTE": "PRES",
    "DOUTOR": "DR",
}
_EXPANSION_CASES = " ".join(
    f"when '{abbreviation}' then '{word}'"
    for word, abbreviations in DISTRICT_ABBREVIATIONS.items()
    for abbreviation in abbreviations.split()
)

MACROS = rf"""
    create macro remove_accents(text) as upper(strip_accents(text));
    create macro normalize_text(text) as trim(regexp_replace(remove_accents(text), '[^A-Z0-9]+', ' ', 'g'));
    create macro normalize_district(text) as replace(array_to_string(
        list_transform(
            string_split(normalize_text(text), ' '), lambda word: case word {_EXPANSION_CASES} else word end
        ),
        ' '
    ), 'N SENHORA', 'NOSSA SENHORA')"""
