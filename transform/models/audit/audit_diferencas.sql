{{ config(materialized='parquet_by_pass') }}

{% set digests_differ %}
select sum(linhas_esperadas - linhas_obtidas) <> 0 or sum(digest_esperado::hugeint - digest_obtido::hugeint) <> 0
from {{ ref('audit_paridade') }}
{% endset %}

-- Finding the rows is much slower than computing the digests, so it runs only when they differ.
{% set actual, reference = ref('bh_empresas'), ref('audit_consulta_de_referencia') %}
{% set is_needed = 'true' if query_scalar(digests_differ) else 'false' %}

with both_sides as not materialized (
    select
        *,
        hash(*columns(*)) as digest,
        1 as lado
    from {{ reference if is_needed == 'true' else actual }}
    where {{ is_needed }}
    union all
    select
        *,
        hash(*columns(*)) as digest,
        -1 as lado
    from {{ actual }}
    where {{ is_needed }} and is_in_current_bucket(cnpj_completo)
),

mismatches as materialized (
    select cnpj_completo from both_sides
    group by cnpj_completo, digest
    having sum(lado) <> 0
),

sample_keys as (
    select distinct cnpj_completo from mismatches
    order by cnpj_completo
    limit {{ get_sample_size() }}
),

sample_rows as materialized (
    select both_sides.* exclude (digest)  -- noqa: RF02
    from both_sides
    semi join sample_keys on both_sides.cnpj_completo is not distinct from sample_keys.cnpj_completo
),

row_counts as (
    select
        cnpj_completo,
        count(*) filter (lado = 1) as linhas_esperadas,
        count(*) filter (lado = -1) as linhas_obtidas
    from sample_rows
    group by all
),

changed_columns as (
    select
        cnpj_completo,
        coluna
    from (
        select
            cnpj_completo,
            columns(* exclude (cnpj_completo, lado))::varchar
        from sample_rows
    )
    unpivot include nulls (valor for coluna in (columns(* exclude (cnpj_completo))))
    group by all
    -- In a list, NULL counts as a value.
    having count(distinct [valor]) > 1
)

select
    row_counts.*,
    string_agg(changed_columns.coluna, ', ' order by changed_columns.coluna) as colunas,
    getvariable('fatia')::integer as fatia,
    (select count(distinct [mismatches.cnpj_completo]) from mismatches) as falhas_da_fatia
from row_counts
left join changed_columns on row_counts.cnpj_completo = changed_columns.cnpj_completo
group by all
