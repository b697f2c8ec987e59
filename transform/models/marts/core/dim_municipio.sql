with municipalities as (
    select * from {{ ref('stg_bd__municipio') }}
),

exceptions as (
    select * from {{ ref('seed_excecoes_municipio') }}
),

seats as (
    select * from {{ ref('seed_sedes_municipios') }}
),

income as (
    select * from {{ ref('stg_bd__renda_responsavel_2022') }}
),

census as (
    select * from {{ ref('stg_bd__censo_2022_municipio') }}
),

-- A year must cover 95% of the municipalities, so that a partially published year does not replace a complete one.
{% for indicator in ['populacao', 'pib'] %}
    latest_{{ indicator }} as (
        select
            indicators.ano,
            count(indicators.{{ indicator }}) as municipios
        from {{ ref('stg_bd__' ~ indicator) }} as indicators
        semi join municipalities on indicators.id_municipio = municipalities.id_municipio
        group by all
        -- If no year does, the year with the highest coverage is used.
        order by
            least(municipios, 0.95 * (select count(members.id_municipio) from municipalities as members)) desc,
            indicators.ano desc
        limit 1
    ),
{% endfor %}

population as (
    select * from {{ ref('stg_bd__populacao') }}
    where ano = coalesce({{ setting('ano_populacao', 'integer') }}, (select latest.ano from latest_populacao as latest))
),

gdp as (
    select * from {{ ref('stg_bd__pib') }}
    where ano = (select latest.ano from latest_pib as latest)
),

metro_regions as (
    select * from {{ ref('stg_bd__regiao_metropolitana_2017') }}
    qualify
        row_number() over (partition by id_municipio order by tipo is distinct from 'RM', nome_regiao_metropolitana) = 1
),

known_members as (
    select
        municipalities.id_municipio as sk_municipio,
        municipalities.id_municipio::varchar as id_municipio_ibge,
        coalesce(municipalities.codigo_rfb, exceptions.codigo_rfb) as codigo_rfb,
        municipalities.nome_municipio,
        coalesce(municipalities.sigla_uf, 'NI') as sigla_uf,
        municipalities.nome_uf,
        municipalities.nome_regiao,
        municipalities.id_mesorregiao,
        municipalities.nome_mesorregiao,
        municipalities.id_microrregiao,
        municipalities.nome_microrregiao,
        municipalities.id_regiao_intermediaria,
        municipalities.nome_regiao_intermediaria,
        municipalities.id_regiao_imediata,
        municipalities.nome_regiao_imediata,
        municipalities.latitude,
        municipalities.longitude,
        population.ano as ano_populacao,
        population.populacao,
        gdp.ano as ano_pib,
        gdp.pib,
        census.populacao as populacao_censo_2022,
        census.domicilios as domicilios_2022,
        census.area_km2,
        census.populacao / nullif(census.area_km2, 0) as densidade_hab_km2,
        census.taxa_alfabetizacao,
        census.idade_mediana,
        census.indice_envelhecimento,
        census.razao_sexo,
        coalesce(metro_regions.nome_regiao_metropolitana, outside_metro_regions()) as nome_regiao_metropolitana,
        coalesce(seats.latitude_sede, municipalities.latitude) as latitude_sede,
        coalesce(seats.longitude_sede, municipalities.longitude) as longitude_sede,
        income.renda_media_responsavel_2022
    from municipalities
    left join exceptions on municipalities.id_municipio = exceptions.id_municipio_ibge
    left join population on municipalities.id_municipio = population.id_municipio
    left join gdp on municipalities.id_municipio = gdp.id_municipio
    left join seats on municipalities.id_municipio = seats.id_municipio
    left join income on municipalities.id_municipio = income.id_municipio
    left join census on municipalities.id_municipio = census.id_municipio
    left join metro_regions on municipalities.id_municipio = metro_regions.id_municipio
),

unknown_member as (
    select
        -1 as sk_municipio,
        '-1' as id_municipio_ibge,
        '-1' as codigo_rfb,
        'NI' as sigla_uf,
        {% for level in ['mesorregiao', 'microrregiao', 'regiao_intermediaria', 'regiao_imediata'] %}
            '-1' as id_{{ level }},
            get_unknown_label() as nome_{{ level }},
        {% endfor %}
        get_unknown_label() as nome_municipio,
        get_unknown_label() as nome_uf,
        get_unknown_label() as nome_regiao,
        get_unknown_label() as nome_regiao_metropolitana
)

select * from known_members
union all by name
select * from unknown_member
