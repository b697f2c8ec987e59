with municipalities as (
    select sk_municipio from {{ ref('dim_municipio') }}
    where sk_municipio <> -1
),

borders as (
    select * from {{ ref('stg_bd__vizinhanca_municipio') }}
),

all_borders as (
    select
        ano,
        id_municipio_1 as sk_municipio,
        id_municipio_2 as sk_municipio_vizinho
    from borders
    union
    select
        ano,
        id_municipio_2 as sk_municipio,
        id_municipio_1 as sk_municipio_vizinho
    from borders
),

-- A partially published newer year must not replace a complete one.
complete_years as (
    select ano from all_borders
    group by ano
    qualify count(distinct sk_municipio) >= 0.95 * max(count(distinct sk_municipio)) over ()
),

both_directions as (
    select * from all_borders
    where ano = (select max(complete_years.ano) from complete_years)
)

select
    both_directions.sk_municipio,
    both_directions.sk_municipio_vizinho
from both_directions
semi join municipalities as origins on both_directions.sk_municipio = origins.sk_municipio
semi join municipalities as neighbors on both_directions.sk_municipio_vizinho = neighbors.sk_municipio
where both_directions.sk_municipio <> both_directions.sk_municipio_vizinho
