{# Returns, in one scan, the rows with a key that is absent from its dimension. `keys` maps a column to `dimension.key`. #}
{% test foreign_keys(model, keys) %}
select {{ keys | join(', ') }}
from {{ model }}
where {% for column, target in keys.items() %}
    {{ is_orphan(column, *target.split('.')) }} {{ 'or' if not loop.last }}
{% endfor %}
{% endtest %}
