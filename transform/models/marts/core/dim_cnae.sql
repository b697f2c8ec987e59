{% set levels = ['secao', 'divisao', 'grupo', 'classe', 'subclasse'] %}

select
    to_integer(codigo_subclasse) as sk_cnae,
    {% for level in levels %}
        codigo_{{ level }},
        descricao_{{ level }}{% if not loop.last %},{% endif %}
    {% endfor %}
from {{ ref('stg_bd__cnae_2') }}

union all

select
    -1 as sk_cnae,
    {% for level in levels %}
        '-1' as codigo_{{ level }},
        get_unknown_label() as descricao_{{ level }}{% if not loop.last %},{% endif %}
    {% endfor %}
