-- The establishments with one type of event in the period, with their location, activity and MEI option at that event.
with dated as not materialized (
    select
        * replace (${mei_option} as opcao_mei),
        ${event_day} as occurred_on
    from estabelecimentos
    where ${period_condition}
),

moved as (
    select
        dated.* replace (
            earlier.sk_municipio as sk_municipio,  -- noqa: AL09
            if(earlier.sk_municipio = -1, dated.uf, dim_municipio.sigla_uf) as uf,
            earlier.sk_cnae as sk_cnae,  -- noqa: AL09
            if(earlier.sk_cnae = dated.sk_cnae, dated.cnae_principal, printf('%07d', nullif(earlier.sk_cnae, -1)))
                as cnae_principal
        )
    from dated
    inner join (${candidates}) as earlier using (cnpj_completo)
    left join dim_municipio on earlier.sk_municipio = dim_municipio.sk_municipio
)

select * from dated
where ${condition} and cnpj_completo not in (select cnpj_completo from (${moves}))
union all
select * from moved
where ${condition}
