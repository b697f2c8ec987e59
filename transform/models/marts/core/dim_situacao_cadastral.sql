select
    to_integer(codigo) as sk_situacao_cadastral,
    codigo as codigo_situacao_cadastral,
    rotulo as rotulo_situacao_cadastral,
    descricao as descricao_situacao_cadastral
from {{ ref('seed_situacoes_cadastrais') }}

union all

select
    -1 as sk_situacao_cadastral,
    '-1' as codigo_situacao_cadastral,
    get_unknown_label() as rotulo_situacao_cadastral,
    get_unknown_label() as descricao_situacao_cadastral
