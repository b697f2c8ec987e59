with holdings as materialized (
    select
        cnpj_raiz,
        cnpj_raiz_socio,
        qualificacao_socio,
        min(dat_entrada) as dat_entrada
    from {{ ref('stg_rfb__socios') }}
    where tipo_socio = 1 and cnpj_raiz is not null and cnpj_raiz_socio is not null
    group by cnpj_raiz, cnpj_raiz_socio, qualificacao_socio
),

-- The name comes from the registry, which knows whether it is a person's, as a sole trader's is.
legal_names as (
    select
        registry.cnpj_raiz,
        min(registry.razao_social) as razao_social
    from {{ ref('estabelecimentos') }} as registry
    where
        is_legal_entity(registry.sk_natureza_juridica)
        and registry.cnpj_raiz in (select holdings.cnpj_raiz_socio from holdings)
    group by registry.cnpj_raiz
)

select
    holdings.cnpj_raiz,
    holdings.cnpj_raiz_socio,
    legal_names.razao_social as razao_social_socio,
    holdings.qualificacao_socio,
    holdings.dat_entrada
from holdings
left join legal_names on holdings.cnpj_raiz_socio = legal_names.cnpj_raiz
order by holdings.cnpj_raiz, holdings.cnpj_raiz_socio
