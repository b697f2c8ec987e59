with municipalities as (
    select * from {{ ref('dim_municipio') }}
),

rfb_spellings as (
    select * from {{ ref('stg_rfb__municipios') }}
),

requested as (
    select
        trim_to_null({{ setting('caso_municipio') }}) as caso_municipio,
        trim_to_null({{ setting('caso_uf') }}) as caso_uf
),

best_match as (
    select municipalities.*
    from municipalities
    left join rfb_spellings on municipalities.codigo_rfb = rfb_spellings.codigo
    inner join requested on upper(requested.caso_uf) = upper(municipalities.sigla_uf)
    where
        normalize_municipality_name(requested.caso_municipio) in (
            normalize_municipality_name(municipalities.nome_municipio),
            normalize_municipality_name(rfb_spellings.descricao)
        )
    order by
        normalize_municipality_name(requested.caso_municipio)
        <> normalize_municipality_name(municipalities.nome_municipio),
        municipalities.sk_municipio
    limit 1
)

select
    requested.caso_municipio,
    requested.caso_uf,
    best_match.sk_municipio,
    best_match.latitude_sede,
    best_match.longitude_sede
from requested
left join best_match on true
