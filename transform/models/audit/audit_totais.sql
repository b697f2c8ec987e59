{% set summary_key = 'sk_municipio, sk_cnae, sk_porte, sk_situacao_cadastral, opcao_mei' %}

with duplicates as (
    select * from {{ ref('stg_rfb__duplicatas') }}
    where entidade = 'estabelecimentos'
),

row_counts as (
    select
        (select count(*) from {{ source('rfb', 'estabelecimentos') }}) as brutas,
        (select count(*) from duplicates) as duplicadas,
        (select sum(cnpjs) from {{ ref('audit_cnpjs_distintos') }}) as distintas,
        (select count(*) from {{ ref('estabelecimentos') }}) as cadastro,
        (select count(motivo_fora_bh) from {{ ref('estabelecimentos') }}) as fora_bh,
        (select count(*) from {{ ref('bh_empresas') }}) as bh,
        (select sum(qtd_empresas) from {{ ref('agg_empresas') }}) as agregadas
),

fact as (
    select
        count(*) as linhas,
        count_if(eh_ativa) as ativos,
        count_if(eh_matriz) as matrizes,
        sum(idade_anos::decimal(18, 1)) as idades,
        sum(if(eh_matriz, capital_social, 0)) as capital,
        -- Changes when rows are counted under the wrong key.
        sum((hash({{ summary_key }}) >> 40)::bigint) as chaves
    from {{ ref('fct_estabelecimentos') }}
),

summary as (
    select
        sum(qtd_estabelecimentos) as linhas,
        sum(qtd_ativos) as ativos,
        sum(qtd_matrizes) as matrizes,
        sum(soma_idade_anos::decimal(18, 1)) as idades,
        sum(soma_capital_social_matrizes) as capital,
        sum((hash({{ summary_key }}) >> 40)::bigint * qtd_estabelecimentos) as chaves
    from {{ ref('fct_resumo_mensal') }}
),

reconciliations (regra, medida, esperado, obtido) as (
    select reconciliation.*
    from row_counts, fact, summary, lateral (
        values
            ('fact_has_every_cnpj', 'linhas', row_counts.distintas, fact.linhas),
            ('fact_reconciles_with_raw', 'linhas', row_counts.brutas - row_counts.duplicadas, fact.linhas),
            ('estabelecimentos_reconciles', 'linhas', row_counts.distintas, row_counts.cadastro),
            ('bh_empresas_reconciles', 'linhas', row_counts.cadastro - row_counts.fora_bh, row_counts.bh),
            {% for measure in ['linhas', 'ativos', 'matrizes', 'idades', 'capital', 'chaves'] %}
                ('summary_reconciles', '{{ measure }}', fact.{{ measure }}, summary.{{ measure }}),
            {% endfor %}
            ('agg_empresas_reconciles', 'linhas', row_counts.bh, row_counts.agregadas)
    ) as reconciliation
)

select
    regra,
    medida,
    coalesce(esperado, 0)::decimal(38, 2) as esperado,
    coalesce(obtido, 0)::decimal(38, 2) as obtido
from reconciliations
