{{ config(
    error_if='> greatest(100, 0.001 * max(_linhas))',
    meta={'dagster': {'ref': {'name': 'estabelecimentos'}}}
) }}

select
    entidade,
    split_part(chave, ';', 1) as cnpj_raiz,
    (select count(*) from {{ source('rfb', 'estabelecimentos') }}) as _linhas
from {{ ref('stg_rfb__duplicatas') }}
where motivo = 'sem chave'
