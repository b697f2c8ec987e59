{% for list in ['cnaes', 'municipios', 'naturezas', 'motivos', 'paises', 'qualificacoes'] %}
    select
        '{{ list }}' as lista,
        codigo,
        descricao
    from {{ ref('stg_rfb__' ~ list) }}
    {% if not loop.last %}union all{% endif %}
{% endfor %}
