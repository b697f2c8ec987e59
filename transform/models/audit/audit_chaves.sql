-- A sum of hashes is independent of order, and changes with any modified, missing, duplicated or NULL CNPJ.
{% set totals = 'count(*) as linhas, coalesce(sum(hash(cnpj_completo)), 0) as digest' %}

with raw_cnpjs as (
    select
        sum(cnpjs) as linhas,
        sum(digest::hugeint) as digest
    from {{ ref('audit_cnpjs_distintos') }}
),

excluded as (
    select {{ totals }} from {{ ref('estabelecimentos') }}
    where motivo_fora_bh is not null
),

actual as (
    {% for table in ['estabelecimentos', 'fct_estabelecimentos', 'bh_empresas'] %}
        select
            '{{ table }}' as tabela,
            {{ totals }}
        from {{ ref(table) }}
        {% if not loop.last %}union all{% endif %}
    {% endfor %}
)

select
    actual.tabela,
    actual.linhas as linhas_obtidas,
    actual.digest::varchar as digest_obtido,
    (raw_cnpjs.linhas - coalesce(excluded.linhas, 0))::bigint as linhas_esperadas,
    (raw_cnpjs.digest - coalesce(excluded.digest, 0))::varchar as digest_esperado
from actual
cross join raw_cnpjs
left join excluded on actual.tabela = 'bh_empresas'
