-- The center, its neighbors, and the other municipalities within the radius.
with municipalities as (
    select
        *,
        sk_municipio in (
            select borders.sk_municipio_vizinho from bridge_municipio_vizinho as borders
            where borders.sk_municipio = $municipality_id
        ) as eh_vizinho,
        nullif(nome_regiao_metropolitana, outside_metro_regions()) as regiao_metropolitana,
        case
            when regiao_metropolitana is not null then sum(ativos) over (partition by nome_regiao_metropolitana)
        end as ativos_regiao_metropolitana
    from ${metrics_table}
)

select
    *,
    eh_vizinho or id_municipio = $municipality_id as is_in_market_area,
    is_market_gap(ativos, ativos_vizinhos, ativos_regiao_metropolitana) as eh_vazio_de_mercado,
    per_1k_households(ativos, domicilios_2022) as ativos_por_mil_domicilios,
    per_1k_households(
        sum(ativos) filter (is_in_market_area) over (), sum(domicilios_2022) filter (is_in_market_area) over ()
    ) as ativos_area_por_mil_domicilios
from municipalities
where is_in_market_area or distancia_km <= $radius_km
