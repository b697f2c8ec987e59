{% set supplier_cnaes = setting('caso_cnaes_fornecedores', 'varchar[]') %}

with establishments as (
    select * from {{ ref('estabelecimentos') }}
    where eh_ativa
),

activities as (
    select * from {{ ref('dim_cnae') }}
),

nearby_municipalities as (
    select
        municipalities.sk_municipio,
        municipalities.nome_municipio,
        municipalities.sigla_uf,
        distance_km(
            center.latitude_sede, center.longitude_sede, municipalities.latitude_sede, municipalities.longitude_sede
        ) as distancia_km
    from {{ ref('dim_municipio') }} as municipalities
    cross join {{ ref('int_municipio_do_caso') }} as center
    where distancia_km <= {{ setting('raio_fornecedores_km', 'double') }}
),

candidates as (
    select
        establishments.cnpj_completo,
        display_name(establishments.nome_fantasia, establishments.razao_social) as nome,
        supplied_cnae(establishments.cnae_principal, establishments.cnaes_secundarios, {{ supplier_cnaes }})
            as cnae_fornecido,
        supplied_via(establishments.cnae_principal, {{ supplier_cnaes }}) as via,
        nearby_municipalities.*
    from establishments
    inner join nearby_municipalities on establishments.sk_municipio = nearby_municipalities.sk_municipio
    -- Prevents DuckDB from pushing the `cnae_fornecido` filter below the join, where it would run on every row.
    offset 0  -- noqa: AM09
)

select
    candidates.cnpj_completo,
    candidates.nome,
    coalesce(activities.sk_cnae, -1) as sk_cnae,
    candidates.cnae_fornecido,
    candidates.via,
    candidates.sk_municipio,
    candidates.nome_municipio as municipio,
    candidates.sigla_uf as uf,
    candidates.distancia_km
from candidates
left join activities on candidates.cnae_fornecido = activities.codigo_subclasse
where candidates.cnae_fornecido is not null
