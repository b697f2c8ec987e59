{# Returns the rows that duplicate a value of `unique_column`. NULLs are ignored. #}
{% test unique_where_not_null(model, unique_column) %}
select {{ unique_column }} from ({{ select_duplicate_rows(model, unique_column) }}) where {{ unique_column }} is not null
{% endtest %}
