select
    to_integer(codigo) as sk_natureza_juridica,
    codigo as codigo_natureza_juridica,
    descricao as descricao_natureza_juridica
from {{ ref('stg_rfb__naturezas') }}

union all

select
    -1 as sk_natureza_juridica,
    '-1' as codigo_natureza_juridica,
    get_unknown_label() as descricao_natureza_juridica
