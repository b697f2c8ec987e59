with municipalities as (
    select * from {{ ref('dim_municipio') }}
),

activities as (
    select * from {{ ref('dim_cnae') }}
),

counts as (
    select
        sk_cnae,
        sk_municipio,
        sum(qtd_ativos)::bigint as ativos,
        sum(qtd_estabelecimentos - qtd_ativos)::bigint as inativos
    from {{ ref('fct_resumo_mensal') }}
    group by all
),

ranked as (
    select
        counts.*,
        per_10k_residents(counts.ativos, municipalities.populacao) as densidade,
        rank() over (partition by counts.sk_cnae, municipalities.sigla_uf order by densidade desc nulls last) as posicao
    from counts
    left join municipalities on counts.sk_municipio = municipalities.sk_municipio
)

select
    ranked.sk_cnae,
    activities.codigo_subclasse as cnae_principal,
    activities.descricao_subclasse as desc_cnae_principal,
    ranked.sk_municipio,
    municipalities.nome_municipio as municipio,
    municipalities.sigla_uf as uf,
    municipalities.populacao,
    ranked.ativos,
    ranked.inativos,
    round(ranked.densidade, 2) as ativos_por_10k_hab,
    case when ranked.densidade is not null then ranked.posicao end as ranking_uf
from ranked
left join activities on ranked.sk_cnae = activities.sk_cnae
left join municipalities on ranked.sk_municipio = municipalities.sk_municipio
