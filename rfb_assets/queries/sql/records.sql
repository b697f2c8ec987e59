select
    ${extra_columns}
    e.cnpj_completo,
    e.razao_social,
    trade_name(e.nome_fantasia) as nome_fantasia,
    e.eh_matriz,
    rotulo_situacao_cadastral as situacao,
    e.dat_situacao,
    e.dat_inicio_atividade,
    case when e.dat_inicio_atividade <= ref() then e.idade_anos end as idade_anos,
    e.cnae_principal,
    coalesce(rfb_only_cnaes.descricao, descricao_subclasse) as desc_cnae_principal,
    e.cnaes_secundarios,
    e.natureza_juridica,
    descricao_natureza_juridica as desc_natureza_juridica,
    rotulo_porte as porte,
    e.capital_social,
    e.opcao_simples,
    e.opcao_mei,
    e.logradouro,
    e.numero,
    e.complemento,
    e.bairro,
    e.cep,
    nome_municipio as municipio,
    e.uf,
    nullif(id_municipio_ibge, '-1') as id_municipio_ibge,
    display_name(e.nome_fantasia, e.razao_social) as nome,
    e.situacao_especial,
    e.dat_situacao_especial,
    e.motivo_situacao,
    reasons.descricao as desc_motivo_situacao,
    e.dat_opcao_simples,
    e.dat_exclusao_simples,
    e.dat_opcao_mei,
    e.dat_exclusao_mei,
    e.qualificacao_responsavel,
    qualifications.descricao as desc_qualificacao_responsavel,
    e.ente_federativo_responsavel,
    e.municipio_rfb,
    e.cidade_exterior,
    e.pais,
    countries.descricao as desc_pais,
    join_alerts(sanction_alert, e.alerta) as alerta
from ${establishments} as e
left join dim_situacao_cadastral using (sk_situacao_cadastral)
left join dim_cnae using (sk_cnae)
left join dim_natureza_juridica using (sk_natureza_juridica)
left join dim_porte using (sk_porte)
left join dim_municipio using (sk_municipio)
left join sanctioned_roots on e.cnpj_raiz = sanctioned_roots.sanctioned_root
left join (
    select * from codigos_rfb
    where lista = 'cnaes' and codigo not in (select codigo_subclasse from dim_cnae)
) as rfb_only_cnaes on e.cnae_principal = rfb_only_cnaes.codigo
left join (select * from codigos_rfb where lista = 'motivos') as reasons on e.motivo_situacao = reasons.codigo
left join (select * from codigos_rfb where lista = 'qualificacoes') as qualifications
    on e.qualificacao_responsavel = qualifications.codigo
left join (select * from codigos_rfb where lista = 'paises') as countries on e.pais = countries.codigo
