{% set horizons = [1, 3, 5] %}

with establishments as (
    select * from {{ ref('estabelecimentos') }}
    where sk_data_inicio_atividade > 0
),

municipalities as (
    select * from {{ ref('dim_municipio') }}
),

activities as (
    select * from {{ ref('dim_cnae') }}
),

sizes as (
    select * from {{ ref('dim_porte') }}
),

outcomes as (
    select
        sk_municipio,
        sk_cnae,
        sk_porte,
        {% for years in horizons %}
            is_eligible(dat_inicio_atividade, {{ years }}, {{ reference_date() }}) as elegivel_{{ years }}a,
            has_survived(dat_inicio_atividade, dat_situacao, eh_ativa, {{ years }}, {{ reference_date() }})
                as sobreviveu_{{ years }}a,
        {% endfor %}
        has_uncertain_end(sk_situacao_cadastral, eh_baixa_de_oficio) as fim_incerto,
        opening_year(dat_inicio_atividade, {{ reference_date() }}) as ano_coorte
    from establishments
),

cohorts as (
    select
        outcomes.ano_coorte,
        outcomes.sk_cnae,
        outcomes.sk_porte,
        municipalities.sigla_uf as uf,
        {% for years in horizons %}
            count_survival(outcomes.elegivel_{{ years }}a, outcomes.sobreviveu_{{ years }}a, outcomes.fim_incerto)
                as contagens_{{ years }}a,
        {% endfor %}
        count(*) as estabelecimentos
    from outcomes
    left join municipalities on outcomes.sk_municipio = municipalities.sk_municipio
    group by all
)

select
    cohorts.ano_coorte,
    cohorts.sk_cnae,
    activities.codigo_subclasse as cnae_principal,
    cohorts.sk_porte,
    sizes.rotulo_porte as porte,
    cohorts.uf,
    cohorts.estabelecimentos,
    {% for years in horizons %}
        cohorts.contagens_{{ years }}a['elegiveis'] as elegiveis_{{ years }}a,
        cohorts.contagens_{{ years }}a['sobreviventes'] as sobreviventes_{{ years }}a,
        survival_rate(sobreviventes_{{ years }}a, elegiveis_{{ years }}a) as taxa_{{ years }}a,
    {% endfor %}
    {% for years in horizons %}
        cohorts.contagens_{{ years }}a['incertos'] as incertos_{{ years }}a{% if not loop.last %},{% endif %}
    {% endfor %}
from cohorts
left join activities on cohorts.sk_cnae = activities.sk_cnae
left join sizes on cohorts.sk_porte = sizes.sk_porte
