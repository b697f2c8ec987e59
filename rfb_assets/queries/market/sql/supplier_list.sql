with municipalities as (${municipalities})

select
    cnpj_completo as cnpj,
    display_name(nome_fantasia, razao_social) as nome,
    cnae_fornecido,
    via,
    municipio,
    uf,
    distancia_km,
    join_alerts(sanction_alert, alerta) as alerta
from (${suppliers})
inner join municipalities using (sk_municipio)
left join sanctioned_roots on left(cnpj_completo, 8) = sanctioned_roots.sanctioned_root
order by distancia_km, via, cnpj
