with counts as (
    select
        sk_municipio,
        count(*) filter (via = 'principal') as principal,
        count(*) as total
    from (${suppliers})
    group by sk_municipio
)

select * from counts
inner join ${metrics_table} using (sk_municipio)
