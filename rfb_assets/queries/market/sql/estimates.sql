-- The count model's output, one row per municipality. One JSON parameter binds much faster than Python lists do.
select
    regiao,
    covariaveis,
    dispersao,
    len(ids) as municipios,
    unnest(ids) as id_municipio,
    unnest(expected_counts) as esperados,
    unnest(probabilities) as probabilidade,
    unnest(assessments) as avaliacao
from (select unnest(from_json_strict($regions_json, '[{
    "ids": "integer[]", "expected_counts": "double[]", "probabilities": "double[]", "assessments": "varchar[]",
    "regiao": "varchar", "covariaveis": "varchar[]", "dispersao": "double"
}]'), max_depth := 2))
