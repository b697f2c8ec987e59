-- A feed without row versions has only the municipality and the main activity of each side. Every other value is the
-- current record's.
with sides as (
    select distinct
        upper(cnpj_completo) as cnpj_completo,
        mes_referencia,
        unnest(['anterior', 'novo']) as lado,
        unnest([sk_municipio_anterior, sk_municipio_novo]) as municipality_key,
        unnest([sk_cnae_anterior, sk_cnae_novo]) as activity_key
    from ${changes}
)

select
    cnpj_completo,
    mes_referencia,
    lado,
    left(cnpj_completo, 8) as cnpj_raiz,
    municipality_key as sk_municipio,
    activity_key as sk_cnae,
    if(municipality_key = -1, e.uf, municipalities.sigla_uf) as uf,
    if(activity_key = -1, e.cnae_principal, lpad(activity_key::text, 7, '0')) as cnae_principal,
    e.* exclude (cnpj_completo, cnpj_raiz, sk_municipio, sk_cnae, uf, cnae_principal)
from sides
left join ${records} as e using (cnpj_completo)
left join dim_municipio as municipalities on municipality_key = municipalities.sk_municipio
where municipality_key is not null
