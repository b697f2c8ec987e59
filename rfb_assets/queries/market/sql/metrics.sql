-- One market's actual and expected counts, for every municipality of the country.
with estimates as (${estimates}),

municipality_counts as (
    select
        municipalities.*,
        coalesce(ativos, 0) as ativos
    from (${municipalities}) as municipalities
    left join ${counts_table} using (sk_municipio)
),

neighbor_totals as (
    select
        borders.sk_municipio,
        count(*) as vizinhos,
        sum(ativos)::bigint as ativos,
        per_10k_residents(sum(ativos) filter (populacao > 0), sum(populacao)) as ativos_por_10k_hab
    from bridge_municipio_vizinho as borders
    inner join municipality_counts on borders.sk_municipio_vizinho = municipality_counts.sk_municipio
    group by all
)

select
    municipality.*,
    esperados,
    esperados - municipality.ativos as deficit,
    probabilidade,
    coalesce(avaliacao, 'sem_base') as avaliacao,
    case
        when esperados is not null
            then struct_pack(
                regiao, municipios, covariaveis, dispersao,
                ativos_por_10k_hab := per_10k_residents(esperados, municipality.populacao)
            )
    end as pares,
    per_10k_residents(municipality.ativos, municipality.populacao) as ativos_por_10k_hab,
    coalesce(vizinhos, 0) as vizinhos,
    coalesce(neighbor_totals.ativos, 0) as ativos_vizinhos,
    neighbor_totals.ativos_por_10k_hab as ativos_vizinhos_por_10k_hab
from municipality_counts as municipality
left join estimates on municipality.id_municipio = estimates.id_municipio
left join neighbor_totals using (sk_municipio)
