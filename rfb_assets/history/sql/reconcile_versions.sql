-- Each registry without its stored versions must leave the same rows: those that did not change.
with stored as (
    select
        lado,
        count(*) as row_count,
        count(distinct cnpj_completo) as key_count,
        sum(hash(${compared_columns})) as digest
    from ${versions}
    where registro = 'publicado'
    group by lado
),

registries as (
    select
        lado,
        sum(row_count) as row_count,
        sum(digest) as digest
    from digests
    group by lado
)

select
    registries.row_count,
    registries.row_count - coalesce(stored.key_count, 0) as unchanged_count,
    coalesce(registries.digest, 0) - coalesce(stored.digest, 0) as unchanged_digest
from registries
left join stored using (lado)
order by lado
