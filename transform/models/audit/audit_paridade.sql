{{ config(materialized='parquet_by_pass') }}

-- A sum of row hashes is independent of order, and changes with any modified, missing or duplicated row.
with expected as (
    select
        count(*) as linhas,
        coalesce(sum(hash(*columns(*))), 0) as digest
    from {{ ref('audit_consulta_de_referencia') }}
),

actual as (
    select
        count(*) as linhas,
        coalesce(sum(hash(*columns(*))), 0) as digest
    from {{ ref('bh_empresas') }}
    where is_in_current_bucket(cnpj_completo)
)

select
    expected.linhas as linhas_esperadas,
    actual.linhas as linhas_obtidas,
    expected.digest::varchar as digest_esperado,
    actual.digest::varchar as digest_obtido
from expected
cross join actual
