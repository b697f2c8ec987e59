select
    nivel,
    relacao,
    nome_socio,
    cnpj_raiz_socio,
    cpf_socio,
    razao_social,
    cnpj_raiz,
    coalesce(role_labels.descricao, qualificacao_socio) as desc_qualificacao_socio,
    dat_entrada,
    join_alerts(partner_sanctions.sanction_alert, alerta_socio) as alerta_socio,
    join_alerts(company_sanctions.sanction_alert, alerta) as alerta,
    observacao,
    cnpj_completo,
    tipo_socio,
    qualificacao_socio
from ${links}
left join (select * from codigos_rfb where lista = 'qualificacoes') as role_labels
    on qualificacao_socio = role_labels.codigo
left join sanctioned_roots as company_sanctions on cnpj_raiz = company_sanctions.sanctioned_root
left join sanctioned_roots as partner_sanctions on cnpj_raiz_socio = partner_sanctions.sanctioned_root
order by position
