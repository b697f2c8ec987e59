with establishments as (
    select * from {{ ref('estabelecimentos') }}
    where motivo_fora_bh is null
),

sizes as (
    select * from {{ cast_labels_to_enums(ref('dim_porte')) }}
    where sk_porte <> -1
)

select
    establishments.cnpj_raiz,
    establishments.cnpj_completo,
    upper(coalesce(establishments.nome_fantasia, establishments.razao_social)) as nome,
    natures.natureza_juridica,
    sizes.rotulo_porte as porte,
    activities.cnae_principal,
    activities.desc_cnae_principal,
    activities.grupo_cnae_principal,
    establishments.cnaes_secundarios,
    municipalities.municipio,
    municipalities.microrregiao_municipio,
    municipalities.mesorregiao_municipio,
    municipalities.uf,
    if(establishments.eh_ativa, 'ATIVA', 'INATIVA') as situacao,
    signed_age(establishments.dat_inicio_atividade, establishments.eh_ativa, {{ reference_date() }}) as idade_atual
from establishments
left join {{ cast_labels_to_enums(ref('int_rotulos_natureza')) }} as natures
    on establishments.sk_natureza_juridica = natures.sk_natureza_juridica
left join {{ cast_labels_to_enums(ref('int_rotulos_cnae')) }} as activities
    on establishments.sk_cnae = activities.sk_cnae
left join {{ cast_labels_to_enums(ref('int_rotulos_municipio')) }} as municipalities
    on establishments.sk_municipio = municipalities.sk_municipio
left join sizes on establishments.sk_porte = sizes.sk_porte
