-- An establishment has left the registry if its last compared version is on the earlier side. A root gets its head
-- office's record.
with last_versions as (
    select * from ${versions}
    where comparado and mes_referencia <= $month
    qualify row_number() over (partition by cnpj_completo order by mes_referencia desc, lado desc) = 1
),

matches as (
    select
        last_versions.*,
        entries.position
    from last_versions
    inner join ${entries} as entries on last_versions.cnpj_completo = entries.cnpj
    union all
    select
        last_versions.*,
        entries.position
    from last_versions
    inner join ${entries} as entries on last_versions.cnpj_raiz = entries.root
)

select
    * exclude (lado, comparado)
    replace (concat_ws('; ', 'FORA DO CADASTRO DESDE ' || mes_referencia, alerta) as alerta)
from matches
where lado = 'anterior'
qualify row_number() over (partition by position order by eh_matriz desc, cnpj_completo asc) = 1
