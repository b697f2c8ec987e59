with competitors as not materialized (
    select
        sk_cnae,
        sk_municipio,
        ativos,
        inativos
    from {{ ref('mart_concorrencia_municipio') }}
),

municipalities as (
    select * from {{ ref('dim_municipio') }}
),

activities as (
    select * from {{ ref('dim_cnae') }}
),

borders as (
    select * from {{ ref('bridge_municipio_vizinho') }}
),

metro_members as (
    select
        sk_municipio,
        nome_regiao_metropolitana
    from municipalities
    where sk_municipio <> -1 and nome_regiao_metropolitana <> outside_metro_regions()
),

neighbor_totals as (
    select
        borders.sk_municipio,
        count(*) as qtd_vizinhos,
        sum(municipalities.domicilios_2022)::bigint as domicilios_2022,
        sum(municipalities.area_km2 order by municipalities.sk_municipio) as area_km2
    from borders
    inner join municipalities on borders.sk_municipio_vizinho = municipalities.sk_municipio
    group by all
),

market_areas as (
    select
        municipalities.*,
        coalesce(neighbor_totals.qtd_vizinhos, 0) as qtd_vizinhos,
        coalesce(municipalities.domicilios_2022, 0) + coalesce(neighbor_totals.domicilios_2022, 0)
            as domicilios_da_area,
        coalesce(municipalities.area_km2, 0) + coalesce(neighbor_totals.area_km2, 0) as km2_da_area,
        metro_members.sk_municipio is not null as eh_metropolitano
    from municipalities
    left join neighbor_totals on municipalities.sk_municipio = neighbor_totals.sk_municipio
    left join metro_members on municipalities.sk_municipio = metro_members.sk_municipio
),

metro_totals as (
    select
        competitors.sk_cnae,
        metro_members.nome_regiao_metropolitana,
        sum(competitors.ativos)::bigint as ativos,
        sum(competitors.inativos)::bigint as inativos
    from competitors
    inner join metro_members on competitors.sk_municipio = metro_members.sk_municipio
    group by all
),

-- Competitors count for their own municipality, for each of its neighbours and for all of its metro region.
contributions as (
    select * from competitors

    union all by name

    select
        competitors.sk_cnae,
        borders.sk_municipio,
        competitors.ativos as ativos_vizinhos,
        competitors.inativos as inativos_vizinhos
    from competitors
    inner join borders on competitors.sk_municipio = borders.sk_municipio_vizinho

    union all by name

    select
        metro_totals.sk_cnae,
        metro_members.sk_municipio,
        metro_totals.ativos as ativos_metro,
        metro_totals.inativos as inativos_metro
    from metro_totals
    inner join metro_members on metro_totals.nome_regiao_metropolitana = metro_members.nome_regiao_metropolitana
),

markets as (
    select
        sk_cnae,
        sk_municipio,
        max(ativos) is not null as tem_estabelecimento_local,
        coalesce(max(ativos), 0) as ativos,
        coalesce(max(inativos), 0) as inativos,
        coalesce(sum(ativos_vizinhos), 0)::bigint as ativos_vizinhos,
        coalesce(sum(inativos_vizinhos), 0)::bigint as inativos_vizinhos,
        coalesce(max(ativos_metro), 0) as ativos_metro,
        coalesce(max(inativos_metro), 0) as inativos_metro
    from contributions
    group by all
)

select
    markets.sk_cnae,
    activities.codigo_subclasse as cnae_principal,
    activities.descricao_subclasse as desc_cnae_principal,
    markets.sk_municipio,
    areas.nome_municipio as municipio,
    areas.sigla_uf as uf,
    areas.nome_regiao_metropolitana,
    areas.domicilios_2022,
    areas.area_km2,
    markets.tem_estabelecimento_local,
    is_market_gap(markets.ativos, markets.ativos_vizinhos, markets.ativos_metro) as eh_vazio_de_mercado,
    markets.ativos,
    markets.inativos,
    areas.qtd_vizinhos,
    markets.ativos_vizinhos,
    markets.inativos_vizinhos,
    case when areas.eh_metropolitano then markets.ativos_metro end as ativos_regiao_metropolitana,
    case when areas.eh_metropolitano then markets.inativos_metro end as inativos_regiao_metropolitana,
    round(per_1k_households(markets.ativos, areas.domicilios_2022), 6) as ativos_por_mil_domicilios,
    round(markets.ativos / nullif(areas.area_km2, 0), 6) as ativos_por_km2,
    round(per_1k_households(markets.ativos + markets.ativos_vizinhos, areas.domicilios_da_area), 6)
        as ativos_area_por_mil_domicilios,
    round((markets.ativos + markets.ativos_vizinhos) / nullif(areas.km2_da_area, 0), 6) as ativos_area_por_km2
from markets
left join activities on markets.sk_cnae = activities.sk_cnae
left join market_areas as areas on markets.sk_municipio = areas.sk_municipio
where
    markets.tem_estabelecimento_local
    or (markets.sk_cnae <> -1 and markets.ativos_vizinhos + markets.ativos_metro > 0)
