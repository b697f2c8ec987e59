{# Returns `sample_columns` of the rows for which `expression` is true. It reads `relation`, by default the model. #}
{% test expression_is_false(model, expression, sample_columns, relation=none) %}
select {{ sample_columns }} from {{ relation or model }} where {{ expression }}
{% endtest %}
