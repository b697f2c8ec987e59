select
    to_integer(codigo) as sk_porte,
    codigo as codigo_porte,
    rotulo as rotulo_porte,
    descricao as descricao_porte
from {{ ref('seed_portes') }}

union all

select
    -1 as sk_porte,
    '-1' as codigo_porte,
    get_unknown_label() as rotulo_porte,
    get_unknown_label() as descricao_porte
