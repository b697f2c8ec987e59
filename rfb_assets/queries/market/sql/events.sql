-- Recent openings and closings, and the cohort's survival at 1, 3 and 5 years, grouped by the keys.
with outcomes as not materialized (
    select
        *,
        sk_situacao_cadastral = 2 as is_active,
        has_uncertain_end(sk_situacao_cadastral, eh_baixa_de_oficio) as is_uncertain,
        is_in_survival_cohort(dat_inicio_atividade, ref()) as is_in_cohort,
        -- Date arithmetic dominates the cost, so it runs once per row and only for the cohort.
        case when is_in_cohort then is_eligible(dat_inicio_atividade, 1, ref()) end as is_eligible_1,
        case when is_in_cohort then has_survived(dat_inicio_atividade, dat_situacao, is_active, 1, ref()) end
            as has_survived_1,
        case when is_in_cohort then is_eligible(dat_inicio_atividade, 3, ref()) end as is_eligible_3,
        case when is_in_cohort then has_survived(dat_inicio_atividade, dat_situacao, is_active, 3, ref()) end
            as has_survived_3,
        case when is_in_cohort then is_eligible(dat_inicio_atividade, 5, ref()) end as is_eligible_5,
        case when is_in_cohort then has_survived(dat_inicio_atividade, dat_situacao, is_active, 5, ref()) end
            as has_survived_5
    from (${establishments})
)

select
    ${group_keys},
    count(nullif(is_recent(dat_inicio_atividade, ref()), false)) as aberturas,
    count(nullif(is_recent_closing(sk_situacao_cadastral, dat_situacao, ref()), false)) as encerramentos,
    count(nullif(is_recent_closing(sk_situacao_cadastral, dat_situacao, ref()) and eh_baixa_de_oficio, false))
        as baixas_de_oficio,
    count_survival(is_eligible_1, has_survived_1, is_uncertain) as survival_counts_1,
    count_survival(is_eligible_3, has_survived_3, is_uncertain) as survival_counts_3,
    count_survival(is_eligible_5, has_survived_5, is_uncertain) as survival_counts_5
from outcomes
group by all
