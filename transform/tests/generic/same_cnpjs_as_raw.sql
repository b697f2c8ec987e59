{# Compares the digests of `table` in audit_chaves. If they differ, it returns the duplicated and the NULL CNPJs. #}
{% test same_cnpjs_as_raw(model, table) %}
{% set digests_differ %}
    select (linhas_obtidas, digest_obtido) is distinct from (linhas_esperadas, digest_esperado)
    from {{ ref('audit_chaves') }}
    where tabela = '{{ table }}'
{% endset %}

{% if query_scalar(digests_differ) %}
    with failures (cnpj_completo, problema) as materialized ({{ select_key_failures(model, 'problema') }})

    from failures
    union all
    {# The digests determine the result, so the test also fails for a CNPJ that is missing or was changed. #}
    select null, 'the CNPJs differ from those of raw' where not exists (from failures)
{% else %}
    select null as cnpj_completo limit 0
{% endif %}
{% endtest %}
