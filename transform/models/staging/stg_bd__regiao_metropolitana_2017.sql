select
    try_cast(id_municipio as integer) as id_municipio,
    trim_to_null(nome_regiao_metropolitana) as nome_regiao_metropolitana,
    trim_to_null(tipo) as tipo
from {{ source('bd', 'regiao_metropolitana_2017') }}
