-- Each distinct entry that has an alert or no record: sanctions first, then other alerts, then the list's order.
with findings as (
    select
        linha,
        entrada,
        resultado,
        observacao,
        alerta,
        cnpj_completo,
        razao_social,
        nome,
        situacao_sancoes
    from (${lookup_rows})
    where alerta is not null or resultado <> 'encontrado'
    qualify
        row_number() over (partition by coalesce(cnpj_completo, nullif(entrada, ''), linha::text) order by linha) = 1
)

select
    *,
    count(alerta) over () as alert_count,
    count(*) over () - count(alerta) over () as unverified_count
from findings
order by alerta is null asc, situacao_sancoes is distinct from 'vigente' asc, linha asc, cnpj_completo asc
limit $row_limit
