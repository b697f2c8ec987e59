{{ config(materialized='parquet_by_pass') }}

with facts as not materialized (
    select * from {{ ref('fct_estabelecimentos') }}
    where is_in_current_bucket(cnpj_completo)
),

bridge_rows as not materialized (
    select * from {{ ref('bridge_estabelecimento_cnae_secundario') }}
    where is_in_current_bucket(cnpj_completo)
),

fact_failures as (
    select
        cnpj_completo as chave,
        {% for name in ['municipio', 'cnae', 'natureza_juridica', 'porte', 'situacao_cadastral'] %}
            flag_failure({{ is_orphan('sk_' ~ name, 'dim_' ~ name) }}, sk_{{ name }}) as fct_sk_{{ name }},
        {% endfor %}
        flag_failure({{ is_orphan('sk_data_inicio_atividade', 'dim_data', 'sk_data') }}, sk_data_inicio_atividade)
            as fct_sk_data_inicio_atividade,
        flag_failure({{ is_orphan('sk_data_situacao', 'dim_data', 'sk_data') }}, sk_data_situacao)
            as fct_sk_data_situacao,
        flag_failure(opcao_simples is null or opcao_mei is null or eh_matriz is null or eh_ativa is null, null)
            as fct_flags_not_null
    from facts
),

bridge_failures as (
    select
        cnpj_completo as chave,
        flag_failure({{ is_orphan('sk_cnae', 'dim_cnae') }}, sk_cnae) as bridge_sk_cnae,
        flag_failure(hash(cnpj_completo) not in (select hash(facts.cnpj_completo) from facts), codigo_cnae_secundario)
            as bridge_cnpj_completo
    from bridge_rows
),

bridge_key_failures as ({{ select_key_failures('bridge_rows', 'bridge_key', 'cnpj_completo, codigo_cnae_secundario') }})

{% for failures in ['fact_failures', 'bridge_failures', 'bridge_key_failures'] %}
    {{ count_failures(failures) }}
    {% if not loop.last %}union all{% endif %}
{% endfor %}
