-- Counts by bairro, each under its most frequent unabbreviated spelling. The market's counts sum to the municipality's.
with spellings as (
    select
        bairro,
        count(*) filter (eh_ativa) as ativos,
        count(*) filter (is_recent(dat_inicio_atividade, ref())) as aberturas,
        count(*) filter (is_recent_closing(sk_situacao_cadastral, dat_situacao, ref())) as encerramentos
    from ${competitors_table}
    group by bairro
    union all by name
    select
        bairro,
        count(*) as all_activities_count
    from estabelecimentos
    where sk_municipio = $municipality_id and eh_ativa
    group by bairro
),

normalized_spellings as (
    select
        *,
        nullif(normalize_district(bairro), '') as district
    from spellings
),

districts as (
    select
        district,
        coalesce(
            first(bairro order by all_activities_count desc nulls last, bairro asc)
            filter (normalize_text(bairro) = district),
            district
        ) as bairro,
        coalesce(sum(ativos), 0) as ativos,
        coalesce(sum(aberturas), 0) as aberturas_recentes,
        coalesce(sum(encerramentos), 0) as encerramentos_recentes,
        coalesce(sum(all_activities_count), 0) as estabelecimentos_ativos
    from normalized_spellings
    group by district
)

select * from districts
qualify
    ativos + aberturas_recentes + encerramentos_recentes > 0
    or (
        district is not null
        and estabelecimentos_ativos >= greatest(1, $min_share * sum(estabelecimentos_ativos) over ())
    )
order by ativos desc, estabelecimentos_ativos desc, district asc nulls last
