{{ config(materialized='parquet_by_pass') }}

-- Reads raw, because the masks of the staging view are slow to plan.
with establishments as not materialized (
    select
        normalize_cnpj_part(cnpj_raiz, 8) as raiz,
        build_cnpj(cnpj_raiz, cnpj_ordem, cnpj_dv) as cnpj_completo,
        case when ind_matriz_filial = '1' then 1 else to_integer(ind_matriz_filial) end as matriz_filial,
        situacao,
        sit_especial
    from ({{ select_deduplicated_rows('estabelecimentos') }})
),

duplicate_head_offices as (
    select * from {{ ref('int_matrizes_excedentes') }}
),

roots_with_branches as (
    select raiz from establishments
    where matriz_filial is distinct from 1
    union all
    select left(cnpj_completo, 8) as raiz from duplicate_head_offices
)

select
    establishments.raiz as cnpj_raiz,
    statuses.rotulo_situacao_cadastral,
    masked(establishments.sit_especial) as situacao_especial
from establishments
semi join roots_with_branches on establishments.raiz = roots_with_branches.raiz
anti join duplicate_head_offices on establishments.cnpj_completo = duplicate_head_offices.cnpj_completo
left join {{ ref('dim_situacao_cadastral') }} as statuses
    on to_integer(establishments.situacao) = statuses.sk_situacao_cadastral
where establishments.matriz_filial = 1
