select
    'cnaes' as tabela,
    rfb.codigo,
    rfb.descricao
from {{ ref('stg_rfb__cnaes') }} as rfb
anti join {{ ref('stg_bd__cnae_2') }} as bd on rfb.codigo = bd.codigo_subclasse

union all

select
    'municipios' as tabela,
    rfb.codigo,
    rfb.descricao
from {{ ref('stg_rfb__municipios') }} as rfb
anti join {{ ref('stg_bd__municipio') }} as bd on rfb.codigo = bd.codigo_rfb
anti join {{ ref('seed_excecoes_municipio') }} as exceptions on rfb.codigo = exceptions.codigo_rfb
