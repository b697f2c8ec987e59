{{ config(materialized='parquet_folder') }}

{# A company that Simples does not list has neither option. If its Simples record was rejected, both are NULL. #}
{% set is_unlisted = 'tax_options.cnpj_raiz is null and rejected_tax_options.cnpj_raiz is null' %}
{% set is_mei = 'if(' ~ is_unlisted ~ ', false, tax_options.opcao_mei)' %}
{% set is_street_visible -%}
    is_street_public(
        companies.sk_natureza_juridica, {{ is_mei }}, tax_options.dat_opcao_mei, tax_options.dat_exclusao_mei
    )
{%- endset %}
{% set is_head_office -%}
    coalesce(establishments.matriz_filial = 1, false) and duplicate_head_offices.cnpj_completo is null
{%- endset %}

{#
    Rows are sorted by range of municipalities and then by activity, so that a filter on either reads few row groups.
    Odd ranges are in descending order, so that a row group that spans two ranges also has few activities.
#}
{% set range_count = 14 %}

with municipalities as (
    select
        members.sk_municipio,
        members.codigo_rfb,
        bd_municipalities.codigo_rfb is not null as tem_codigo_na_bd,
        (
            {{ range_count }} * sum(members.populacao) over (order by members.sk_municipio)
            // (1 + sum(members.populacao) over ())
        )::integer as faixa
    from {{ ref('dim_municipio') }} as members
    inner join {{ ref('stg_bd__municipio') }} as bd_municipalities
        on members.sk_municipio = bd_municipalities.id_municipio
),

activities as (
    select * from {{ ref('dim_cnae') }}
),

keyed_establishments as (
    select
        staged.*,
        municipalities.tem_codigo_na_bd,
        coalesce(municipalities.sk_municipio, -1) as sk_municipio,
        coalesce(activities.sk_cnae, -1) as sk_cnae,
        coalesce(municipalities.faixa, 0) as faixa
    from {{ ref('stg_rfb__estabelecimentos') }} as staged
    left join municipalities on staged.municipio_rfb = municipalities.codigo_rfb
    left join activities on staged.cnae_principal = activities.codigo_subclasse
),

establishments as (
    select
        * exclude (logradouro),
        -- Concatenated here, because masked() would evaluate the expression again in each of its steps.
        concat_ws(' ', tipo_logradouro, logradouro) as logradouro,
        -- One sort key is faster than several. Each surrogate key has seven digits.
        (faixa::bigint * 20000000 + if(faixa % 2 = 0, sk_cnae, -sk_cnae)) * 10000000 + sk_municipio as posicao
    from keyed_establishments
    {% if get_run_option('sorts_before_joins') %}
        order by posicao
    {% endif %}
),

-- Keys are looked up before the large join, on the side that has each code.
companies as (
    select
        companies.cnpj_raiz,
        companies.razao_social,
        companies.natureza_juridica,
        companies.capital_social,
        natures.sk_natureza_juridica,
        sizes.sk_porte,
        companies.qualificacao_responsavel,
        companies.ente_federativo_responsavel
    from {{ ref('stg_rfb__empresas') }} as companies
    left join {{ ref('dim_natureza_juridica') }} as natures
        on companies.natureza_juridica = natures.codigo_natureza_juridica
    left join {{ ref('dim_porte') }} as sizes on companies.porte = sizes.sk_porte
),

tax_options as (
    select * from {{ ref('stg_rfb__simples') }}
),

head_offices as (
    select * from {{ ref('int_situacao_matrizes') }}
    where is_in_current_bucket(cnpj_raiz)
),

rejected_tax_options as (
    select distinct cnpj_raiz from {{ ref('registros_rejeitados') }}
    where entidade = 'simples'
),

duplicate_head_offices as (
    select * from {{ ref('int_matrizes_excedentes') }}
),

ex_officio_reasons as (
    select * from {{ ref('seed_motivos_de_oficio') }}
),

statuses as (
    select * from {{ ref('dim_situacao_cadastral') }}
)

select
    establishments.cnpj_completo,
    establishments.sk_municipio,
    establishments.sk_cnae,
    coalesce(companies.sk_natureza_juridica, -1) as sk_natureza_juridica,
    coalesce(companies.sk_porte, -1) as sk_porte,
    coalesce(statuses.sk_situacao_cadastral, -1) as sk_situacao_cadastral,
    to_date_key(establishments.dat_inicio_atividade, {{ reference_date() }}) as sk_data_inicio_atividade,
    to_date_key(establishments.dat_situacao, {{ reference_date() }}) as sk_data_situacao,
    registry_age(establishments.dat_inicio_atividade, establishments.eh_ativa, {{ reference_date() }}) as idade_anos,
    if({{ is_unlisted }}, false, tax_options.opcao_simples) as opcao_simples,
    {{ is_mei }} as opcao_mei,
    companies.capital_social,
    {{ is_head_office }} as eh_matriz,
    establishments.eh_ativa,
    establishments.cnpj_raiz,
    mask_person_name(companies.razao_social, companies.sk_natureza_juridica) as razao_social,
    mask_person_name(establishments.nome_fantasia, companies.sk_natureza_juridica) as nome_fantasia,
    establishments.motivo_situacao,
    establishments.dat_situacao,
    establishments.dat_inicio_atividade,
    establishments.cnae_principal,
    establishments.cnaes_secundarios,
    companies.natureza_juridica,
    tax_options.dat_opcao_simples,
    tax_options.dat_exclusao_simples,
    tax_options.dat_opcao_mei,
    tax_options.dat_exclusao_mei,
    case when {{ is_street_visible }} then masked(establishments.logradouro) end as logradouro,
    case when {{ is_street_visible }} then masked(establishments.numero) end as numero,
    case when {{ is_street_visible }} then masked(establishments.complemento) end as complemento,
    mask_district(establishments.bairro, {{ is_street_visible }}) as bairro,
    establishments.cep,
    establishments.municipio_rfb,
    establishments.uf,
    case
        when companies.cnpj_raiz is null then 'empresa'
        when companies.sk_natureza_juridica is null then 'natureza_juridica'
        when establishments.sk_cnae = -1 then 'cnae_principal'
        when establishments.tem_codigo_na_bd is not true then 'municipio'
    end as motivo_fora_bh,
    establishments.fatia,
    case when {{ is_street_visible }} then masked(establishments.tipo_logradouro) end as tipo_logradouro,
    establishments.matriz_filial,
    establishments.situacao_especial,
    establishments.dat_situacao_especial,
    establishments.cidade_exterior,
    establishments.pais,
    companies.qualificacao_responsavel,
    companies.ente_federativo_responsavel,
    not ({{ is_unlisted }}) as consta_no_simples,  -- noqa: LT01, LT06
    coalesce(establishments.situacao = 8, false) and ex_officio_reasons.codigo is not null as eh_baixa_de_oficio,
    build_alert(
        describe_status(statuses.rotulo_situacao_cadastral, establishments.situacao_especial),
        {{ is_head_office }},
        describe_status(head_offices.rotulo_situacao_cadastral, head_offices.situacao_especial)
    ) as alerta
from establishments
left join statuses on establishments.situacao = statuses.sk_situacao_cadastral
left join ex_officio_reasons on establishments.motivo_situacao = ex_officio_reasons.codigo
left join duplicate_head_offices on establishments.cnpj_completo = duplicate_head_offices.cnpj_completo
left join head_offices on establishments.cnpj_raiz = head_offices.cnpj_raiz
left join rejected_tax_options on establishments.cnpj_raiz = rejected_tax_options.cnpj_raiz
left join companies on establishments.cnpj_raiz = companies.cnpj_raiz
left join tax_options on establishments.cnpj_raiz = tax_options.cnpj_raiz
{% if not get_run_option('sorts_before_joins') %}
    order by establishments.posicao
{% endif %}
