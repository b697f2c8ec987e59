{{ config(materialized='view') }}

-- Reads only raw, so that a bug in any model appears as a difference from bh_empresas.
with establishments as ({{ select_deduplicated_rows('estabelecimentos', recompute=true) }}),

companies as ({{ select_deduplicated_rows('empresas', recompute=true) }}),

natures as (
    select
        codigo,
        upper(descricao) as natureza_juridica
    from ({{ select_rfb_lookup('naturezas', width=4) }})
),

activities as (
    select
        pad_code(subclasse, 7) as cnae_principal,
        upper(trim_to_null(descricao_subclasse)) as desc_cnae_principal,
        upper(trim_to_null(descricao_grupo)) as grupo_cnae_principal
    from ({{ select_one_row_per_key('bd', 'cnae_2', ['parse_lookup_code(subclasse, 7)']) }})
),

municipalities as (
    select
        pad_code(id_municipio_rf, 4) as codigo,
        upper(trim_to_null(nome)) as municipio,
        upper(trim_to_null(nome_microrregiao)) as microrregiao_municipio,
        upper(trim_to_null(nome_mesorregiao)) as mesorregiao_municipio,
        upper(trim_to_null(sigla_uf)) as uf
    from ({{ select_one_row_per_key('bd', 'municipio', ['to_integer(id_municipio)']) }})
    qualify count(*) over (partition by codigo) = 1
),

company_columns as (
    select
        normalize_cnpj_part(cnpj_raiz, 8) as cnpj_raiz,
        trim_to_null(razao_social) as razao_social,
        pad_code(natureza_jur, 4) as natureza_jur,
        to_integer(porte) as porte
    from companies
),

establishment_columns as (
    select
        normalize_cnpj_part(cnpj_raiz, 8) as cnpj_raiz,
        build_cnpj(cnpj_raiz, cnpj_ordem, cnpj_dv) as cnpj_completo,
        trim_to_null(nome_fantasia) as nome_fantasia,
        pad_code(cnae_principal, 7) as cnae_principal,
        mask_cnae_list(cnaes_secundarios) as cnaes_secundarios,
        pad_code(municipio, 4) as municipio,
        to_integer(situacao) = 2 as eh_ativa,
        to_date(dat_inicio_atividade) as inicio
    from establishments
),

joined as (
    select
        establishment.cnpj_raiz,
        establishment.cnpj_completo,
        coalesce(establishment.nome_fantasia, company.razao_social) as nome,
        company.natureza_jur,
        natures.natureza_juridica,
        case company.porte when 0 then 'N/A' when 1 then 'MICRO' when 3 then 'PEQUENA' when 5 then 'DEMAIS' end
            as porte,
        activities.cnae_principal,
        activities.desc_cnae_principal,
        activities.grupo_cnae_principal,
        establishment.cnaes_secundarios,
        municipalities.municipio,
        municipalities.microrregiao_municipio,
        municipalities.mesorregiao_municipio,
        municipalities.uf,
        if(establishment.eh_ativa, 'ATIVA', 'INATIVA') as situacao,
        if(establishment.eh_ativa, round(({{ reference_date() }} - establishment.inicio) / 365.25, 1), null)
            as idade_atual
    from establishment_columns as establishment
    inner join company_columns as company on establishment.cnpj_raiz = company.cnpj_raiz
    inner join natures on company.natureza_jur = natures.codigo
    inner join activities on establishment.cnae_principal = activities.cnae_principal
    inner join municipalities on establishment.municipio = municipalities.codigo
),

masked_names as (
    select * replace (masked(nome) as nome) from joined
)

select * exclude (natureza_jur) replace (upper(mask_person_name(nome, try_cast(natureza_jur as integer))) as nome)
from masked_names
