{# Returns the sample of `check_name` in `audit_model`, as the two `sample_columns`. It fails by the full failure count. #}
{% test no_audit_failures(model, audit_model, check_name, sample_columns) %}
{{ config(fail_calc='coalesce(max(_falhas), 0)::bigint') }}

with totals as (
    select
        coalesce(sum(falhas), error('The audit model has no check named {{ check_name }}')) as falhas,
        max(linhas) as linhas,
        flatten(list(amostra)) as amostra
    from {{ audit_model }}
    where regra = '{{ check_name }}'
)

select chave as {{ sample_columns[0] }}, valor as {{ sample_columns[1] }}, falhas as _falhas, linhas as _linhas
from (select unnest(amostra, recursive := true), falhas, linhas from totals where falhas > 0)
{% endtest %}
