{{ config(meta={'dagster': {'ref': {'name': 'mart_fornecedores_proximos'}}}) }}

select
    suppliers.cnpj_completo,
    suppliers.sk_municipio,
    suppliers.distancia_km
from {{ ref('mart_fornecedores_proximos') }} as suppliers
left join {{ ref('int_municipio_do_caso') }} as case_municipality
    on suppliers.sk_municipio = case_municipality.sk_municipio
where
    suppliers.distancia_km is null
    or suppliers.distancia_km < 0
    or (case_municipality.sk_municipio is not null and suppliers.distancia_km <> 0)
