{# Returns the pairs that have no reverse pair, or in which `from_column` equals `to_column`. #}
{% test symmetric_relationship(model, from_column, to_column) %}
select {{ from_column }}, {{ to_column }}
from {{ model }}
where {{ from_column }} = {{ to_column }}
    or [{{ from_column }}, {{ to_column }}] not in (select [{{ to_column }}, {{ from_column }}] from {{ model }})
{% endtest %}
