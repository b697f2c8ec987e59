with labels as (
    select * from ${change_labels}
)

select
    c.mes_referencia,
    c.cnpj_completo,
    c.tipo,
    coalesce(old_labels.rotulo, c.valor_anterior) as valor_anterior,
    coalesce(new_labels.rotulo, c.valor_novo) as valor_novo,
    e.razao_social,
    trade_name(e.nome_fantasia) as nome_fantasia,
    nome_municipio as municipio,
    if(municipalities.sk_municipio = -1, e.uf, sigla_uf) as uf,
    nullif(codigo_subclasse, '-1') as cnae_principal,
    descricao_subclasse as desc_cnae_principal,
    -- An older feed has no dates. The record supplies them if it has that status.
    coalesce(c.dat_evento, case
        when c.tipo = 'abertura' then e.dat_inicio_atividade
        when c.tipo in ('baixa', 'situacao') and try_cast(c.valor_novo as integer) = e.sk_situacao_cadastral
            then e.dat_situacao
    end) as dat_evento,
    rotulo_situacao_cadastral as situacao,
    e.logradouro,
    e.numero,
    e.complemento,
    e.bairro,
    e.cep,
    reasons.descricao as desc_motivo_situacao,
    e.situacao_especial,
    join_alerts(sanction_alert, e.alerta) as alerta,
    c.mes_anterior,
    ${extra_columns}
from ${changes} as c
left join ${records} as e using (cnpj_completo, mes_referencia)
left join labels as old_labels on c.tipo = old_labels.tipo and c.valor_anterior = old_labels.codigo
left join labels as new_labels on c.tipo = new_labels.tipo and c.valor_novo = new_labels.codigo
left join dim_municipio as municipalities
    on coalesce(sk_municipio_novo, sk_municipio_anterior) = municipalities.sk_municipio
left join dim_cnae on coalesce(sk_cnae_novo, sk_cnae_anterior) = dim_cnae.sk_cnae
left join sanctioned_roots on left(c.cnpj_completo, 8) = sanctioned_roots.sanctioned_root
left join dim_situacao_cadastral using (sk_situacao_cadastral)
left join (select * from codigos_rfb where lista = 'motivos') as reasons on e.motivo_situacao = reasons.codigo
order by c.mes_referencia, c.cnpj_completo, c.tipo ${extra_order}  -- noqa: LT01
