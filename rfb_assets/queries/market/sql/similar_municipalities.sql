with similar_municipalities as (
    select candidate.ativos
    from ${metrics_table} as candidate
    inner join ${metrics_table} as center using (uf)
    where
        center.id_municipio = $municipality_id and candidate.id_municipio <> center.id_municipio
        and candidate.populacao > 0 and center.populacao > 0
    order by
        greatest(candidate.populacao / center.populacao, center.populacao / candidate.populacao),
        candidate.id_municipio
    limit $row_limit
)

select
    count(*) as municipios,
    count(*) filter (ativos = 0) as sem_concorrentes
from similar_municipalities
