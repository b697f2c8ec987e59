{# Returns the rows that duplicate `combination_of_columns`, or have a NULL in one that is not in `nullable_columns`. #}
{% test unique_combination_of_columns(model, combination_of_columns, nullable_columns=[]) %}
{% set key = combination_of_columns | join(', ') %}
{% set is_incomplete %}
    {% for column in combination_of_columns if column not in nullable_columns %}{{ column }} is null or {% endfor %}false
{% endset %}

select {{ key }} from ({{ select_duplicate_rows(model, key) }}) where not ({{ is_incomplete }})
union all
select {{ key }} from {{ model }} where {{ is_incomplete }}
{% endtest %}
