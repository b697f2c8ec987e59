{{ config(materialized='parquet_by_pass') }}

{% set totals = 'count(*) as linhas, coalesce(sum(hash(raiz || ordem || dv)), 0) as digest' %}

with raw_cnpjs as not materialized (
    select
        normalize_cnpj_part(cnpj_raiz, 8) as raiz,
        normalize_cnpj_part(cnpj_ordem, 4) as ordem,
        normalize_cnpj_part(cnpj_dv, 2) as dv
    from {{ source('rfb', 'estabelecimentos') }}
    where fits_width(cnpj_raiz, 8) and fits_width(cnpj_ordem, 4) and fits_width(cnpj_dv, 2)
),

duplicates as (
    {{ select_duplicate_rows('raw_cnpjs', 'raiz, ordem, dv', key_number='get_branch_number(raiz, ordem)') }}
),

all_rows as (select {{ totals }} from raw_cnpjs),

repeated as (select {{ totals }} from duplicates)

select
    all_rows.linhas - repeated.linhas as cnpjs,
    (all_rows.digest - repeated.digest)::varchar as digest
from all_rows
cross join repeated
