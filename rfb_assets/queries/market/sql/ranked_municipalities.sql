-- Adds the nearest competitor, the recent events and the three-year survival to the rows of a ranking.
with ranking as materialized (${ranking}),

-- The nearest seat has the largest dot product of unit vectors, which needs no trigonometry per pair.
unit_vectors as (
    select
        sk_municipio,
        ativos,
        cos(radians(latitude)) * cos(radians(longitude)) as x,
        cos(radians(latitude)) * sin(radians(longitude)) as y,
        sin(radians(latitude)) as z
    from ${metrics_table}
    where latitude is not null
),

origins as (
    select * from unit_vectors semi join ranking using (sk_municipio)
),

targets as (
    select * from unit_vectors
    where ativos > 0
),

nearest_targets as (
    select
        origins.sk_municipio,
        arg_max(targets.sk_municipio, origins.x * targets.x + origins.y * targets.y + origins.z * targets.z)
            as nearest_id
    from origins
    inner join targets on origins.sk_municipio <> targets.sk_municipio
    group by all
),

event_totals as (
    select
        sk_municipio,
        coalesce(sum(aberturas), 0)::bigint as aberturas_recentes,
        coalesce(sum(encerramentos), 0)::bigint as encerramentos_recentes,
        coalesce(sum(baixas_de_oficio), 0)::bigint as baixas_de_oficio_recentes,
        summarize_survival(3, survival_counts_3) as sobrevivencia
    from ranking
    left join ${events_table} using (sk_municipio)
    group by sk_municipio
)

select
    ranking.*,
    event_totals.* exclude (sk_municipio),
    nearest.municipio || '/' || nearest.uf as concorrente_mais_proximo,
    distance_km(ranking.latitude, ranking.longitude, nearest.latitude, nearest.longitude)
        as concorrente_mais_proximo_km
from ranking
inner join event_totals using (sk_municipio)
left join nearest_targets using (sk_municipio)
left join ${metrics_table} as nearest on nearest_targets.nearest_id = nearest.sk_municipio
order by ranking.posicao nulls last, ranking.id_municipio
