{# Returns the dates that `date_column` does not contain exactly once, including those of the two special members. #}
{% test sequential_dates(model, date_column) %}
with expected as (
    select unnest(generate_series(calendar_start() - 2, calendar_end({{ reference_date() }}), interval 1 day))::date as dia
)

select coalesce(expected.dia, calendar.{{ date_column }}) as dia
from expected
full join {{ model }} as calendar on expected.dia = calendar.{{ date_column }}
group by all
having count(expected.dia) <> 1 or count(calendar.{{ date_column }}) <> 1
{% endtest %}
