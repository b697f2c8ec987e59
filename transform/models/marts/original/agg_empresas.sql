-- Groups the rows of bh_empresas on integer keys and then joins the labels, which is much faster than grouping on text.
with establishments as (
    select
        *,
        signed_age(dat_inicio_atividade, eh_ativa, {{ reference_date() }}) as idade_atual
    from {{ ref('estabelecimentos') }}
    where motivo_fora_bh is null
),

municipalities as (
    select * from {{ cast_labels_to_enums(ref('int_rotulos_municipio')) }}
),

natures as (
    select * from {{ cast_labels_to_enums(ref('int_rotulos_natureza')) }}
),

sizes as (
    select * from {{ cast_labels_to_enums(ref('dim_porte')) }}
    where sk_porte <> -1
),

grouped as (
    select
        municipalities.sk_rotulo as sk_municipio,
        establishments.sk_cnae,
        natures.sk_rotulo as sk_natureza_juridica,
        establishments.sk_porte,
        establishments.eh_ativa,
        count(*) as qtd_empresas,
        sum_ages(establishments.idade_atual) / count(establishments.idade_atual) as media_idade
    from establishments
    left join municipalities on establishments.sk_municipio = municipalities.sk_municipio
    left join natures on establishments.sk_natureza_juridica = natures.sk_natureza_juridica
    group by all
)

select
    municipalities.municipio,
    municipalities.microrregiao_municipio,
    municipalities.mesorregiao_municipio,
    municipalities.uf,
    activities.cnae_principal,
    activities.desc_cnae_principal,
    activities.grupo_cnae_principal,
    natures.natureza_juridica,
    sizes.rotulo_porte as porte,
    if(grouped.eh_ativa, 'ATIVA', 'INATIVA') as situacao,
    grouped.qtd_empresas,
    grouped.media_idade
from grouped
left join municipalities on grouped.sk_municipio = municipalities.sk_municipio
left join {{ cast_labels_to_enums(ref('int_rotulos_cnae')) }} as activities on grouped.sk_cnae = activities.sk_cnae
left join natures on grouped.sk_natureza_juridica = natures.sk_natureza_juridica
left join sizes on grouped.sk_porte = sizes.sk_porte
