{# Returns the unequal totals of `check_name` in `audit_model`. A row count fails by its difference, other measures by 1. #}
{% test equal_totals(model, audit_model, check_name) %}
{{ config(fail_calc='coalesce(sum(_falhas), 0)::bigint') }}

select
    medida,
    sum(esperado) as esperado,
    sum(obtido) as obtido,
    if(medida = 'linhas', abs(sum(esperado) - sum(obtido)), 1) as _falhas
from {{ audit_model }}
where regra = '{{ check_name }}'
group by medida
having sum(esperado) is distinct from sum(obtido)
{% endtest %}
