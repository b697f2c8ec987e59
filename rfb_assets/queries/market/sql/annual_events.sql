-- Uses the macros of mart_dinamica_mercado on the rows already read. That mart is not clustered by municipality.
with events as (
    select
        eh_baixa_de_oficio,
        opening_year(dat_inicio_atividade, ref()) as opened_in,
        closing_year(sk_situacao_cadastral, dat_situacao, ref()) as closed_in,
        other_inactivation_year(sk_situacao_cadastral, dat_situacao, ref()) as inactivated_in,
        count(*) as establishment_count
    from ${competitors_table}
    group by all
),

years as (
    select year(ref()) - unnest(range($year_count)) as ano
)

select
    ano,
    sum(if(opened_in = ano, establishment_count, 0)) as aberturas,
    sum(if(closed_in = ano, establishment_count, 0)) as encerramentos,
    sum(if(closed_in = ano and eh_baixa_de_oficio, establishment_count, 0)) as baixas_de_oficio,
    sum(if(inactivated_in = ano, establishment_count, 0)) as outras_inativacoes
from years
left join events on true
group by ano
order by ano
