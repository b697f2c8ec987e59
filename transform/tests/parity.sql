{{ config(
    fail_calc='coalesce(max(_falhas), 0)::bigint',
    meta={'escopo': 'escopo_adaptado', 'dagster': {'ref': {'name': 'bh_empresas'}}}
) }}

with mismatch as (
    select count(*) as bucket_count from {{ ref('audit_paridade') }}
    having sum(linhas_esperadas - linhas_obtidas) <> 0 or sum(digest_esperado::hugeint - digest_obtido::hugeint) <> 0
),

differences as (
    select * from {{ ref('audit_diferencas') }}
),

counts as (
    select distinct
        fatia,
        falhas_da_fatia
    from differences
)

-- The digests determine the result, so the test fails even if no differing row was found.
select
    differences.cnpj_completo,
    differences.linhas_esperadas,
    differences.linhas_obtidas,
    differences.colunas,
    (select greatest(1, sum(counts.falhas_da_fatia)) from counts) as _falhas
from mismatch  -- noqa: ST11
left join differences on true
