{{ config(materialized='parquet_by_pass') }}

{% for entity in ['empresas', 'estabelecimentos', 'simples'] %}
    select
        '{{ entity }}' as entidade,
        chave,
        motivo,
        _linha
    from ({{ select_excluded_rows(entity) }})
    {% if not loop.last %}union all{% endif %}
{% endfor %}
