-- The activities with the most openings, net of closings, in the last complete year.
select
    cnae_principal,
    desc_cnae_principal,
    sum(aberturas) as total_aberturas,
    sum(saldo) as total_saldo
from {{ ref('mart_dinamica_mercado') }}
where ano = year({{ reference_date() }}) - 1
group by all
order by total_saldo desc, cnae_principal asc
