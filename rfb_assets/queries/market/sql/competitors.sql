-- The establishments of one market in one municipality, of any status.
with establishments as (
    select
        cnpj_completo as cnpj,
        display_name(nome_fantasia, razao_social) as nome,
        cnae_principal as cnae,
        bairro,
        sk_porte,
        opcao_mei as mei,
        alerta,
        eh_ativa,
        sk_situacao_cadastral,
        eh_baixa_de_oficio,
        sk_municipio,
        dat_inicio_atividade,
        dat_situacao,
        ${mei_at_opening} as opened_as_mei,
        age_in_years(dat_inicio_atividade, eh_ativa and is_in_calendar(dat_inicio_atividade, ref()), ref())
            as idade_anos
    from estabelecimentos
    where sk_municipio = $municipality_id and ${market_condition}
)

select
    establishments.* replace (join_alerts(sanction_alert, alerta) as alerta),
    rotulo_porte as porte,
    rotulo_situacao_cadastral as situacao
from establishments
inner join dim_porte using (sk_porte)
left join dim_situacao_cadastral using (sk_situacao_cadastral)
left join sanctioned_roots on left(establishments.cnpj, 8) = sanctioned_roots.sanctioned_root
