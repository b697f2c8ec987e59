-- A change without a CNPJ is a company's, and repeats for each establishment.
insert into changes by name
with older as (
    select * from versions
    where comparado and lado = 'anterior'
)

select
    b.cnpj_completo,
    other_changes.* exclude (cnpj_raiz, cnpj_completo),
    a.sk_municipio as sk_municipio_anterior,
    b.sk_municipio as sk_municipio_novo,
    a.sk_cnae as sk_cnae_anterior,
    b.sk_cnae as sk_cnae_novo
from versions as b
inner join other_changes
    on b.cnpj_raiz = other_changes.cnpj_raiz and coalesce(b.cnpj_completo = other_changes.cnpj_completo, true)
anti join changes on b.cnpj_completo = changes.cnpj_completo and other_changes.tipo = changes.tipo
left join older as a on b.cnpj_completo = a.cnpj_completo
where b.comparado and b.lado = 'novo'
