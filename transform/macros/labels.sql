{#
    Returns the small `relation` with its text columns cast to enums. After a join to a large table, the Parquet writer
    receives integers, and does not hash a long label for each row. The file still contains plain text.
#}
{% macro cast_labels_to_enums(relation) %}
    {% if not execute or model.resource_type == 'unit_test' %}
        {{ return(relation) }}
    {% endif %}
    {% set casts = [] %}
    {% for column, type in run_query('select column_name, column_type from (describe ' ~ relation ~ ')') %}
        {% if type == 'VARCHAR' %}
            {% set enum = [model.name, relation.identifier, column] | join('__') %}
            {% do run_query(
                'create or replace type ' ~ enum ~ ' as enum (select distinct ' ~ column ~ ' from ' ~ relation
                ~ ' where ' ~ column ~ ' is not null)'
            ) %}
            {% do casts.append(column ~ '::' ~ enum ~ ' as ' ~ column) %}
        {% endif %}
    {% endfor %}
    {{ return('(select * replace (' ~ casts | join(', ') ~ ') from ' ~ relation ~ ')') }}
{% endmacro %}
