-- A union needs no join, in which a NULL group would match nothing.
with calendar as (
    select
        ${groups}
        strftime(unnest(generate_series(first_month, last_month, interval 1 month)), '%Y-%m') as ${month_column}
    from (${ranges})
),

totals as (
    select ${columns} from (
        select * from ${counts}
        union all by name
        select * from calendar
    )
    group by all
)

select
    *,
    ${month_column} >= $first_partial_month or ${month_column} = $truncated_month as parcial
from totals
order by all
