-- The first and the last month of each group's series. An event dated after the extract extends its group's series.
select
    ${groups}
    date_trunc('month', greatest(
        coalesce($first_day::date, (min(${month_column}) || '-01')::date, date '9999-12-31'), calendar_start()
    )) as first_month,
    date_trunc('month', greatest($last_day::date, (max(${month_column}) || '-01')::date)) as last_month
from ${counts}
group by all
