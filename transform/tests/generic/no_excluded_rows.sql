{#
    Returns the rows of `source_table` that satisfy `row_condition` and that the staging model excluded.
    `key_expressions` maps each key column of the model to its expression on `source_table`.
#}
{% test no_excluded_rows(model, source_table, key_expressions, row_condition='true') %}
with source_keys as (
    select
        {% for column, expression in key_expressions.items() %}{{ expression }} as {{ column }}, {% endfor %}
        count(*) over () as _linhas
    from {{ source_table }}
    where {{ row_condition }}
)

from source_keys
except all
select {{ key_expressions | join(', ') }}, (select count(*) from source_keys) from {{ model }}
{% endtest %}
