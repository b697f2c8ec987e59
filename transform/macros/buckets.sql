{#
    A query that is keyed by CNPJ root runs once per bucket (see get_bucket), so that its hash tables stay small.
    The materializations store the current bucket in the DuckDB variable `fatia`; NULL selects all buckets.
#}

{% macro define_bucket_macros() %}
{# DuckDB folds the variable into a constant, so this range predicate prunes row groups by their statistics. #}
create or replace macro is_in_current_bucket(cnpj) as
    case
        when getvariable('fatia') is null then true
        when getvariable('fatia') = 10 then cnpj < '0' or cnpj >= ':' or cnpj is null
        else cnpj >= chr(48 + getvariable('fatia')) and cnpj < chr(49 + getvariable('fatia'))
    end;
{% endmacro %}
