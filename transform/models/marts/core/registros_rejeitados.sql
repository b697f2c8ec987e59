with rejected as (
    {% for entity in ['empresas', 'estabelecimentos', 'simples'] %}
        -- The malformed lines of {{ source('rfb', entity) }}
        select
            '{{ entity }}' as entidade,
            parse_rejected_root(texto) as cnpj_raiz,
            parse_rejected_order(texto) as cnpj_ordem
        from rejeitos.{{ entity }}
        union all
    {% endfor %}
    select
        'estabelecimentos' as entidade,
        parse_rejected_root(chave) as cnpj_raiz,
        parse_rejected_order(chave) as cnpj_ordem
    from {{ ref('stg_rfb__duplicatas') }}
    where entidade = 'estabelecimentos' and motivo = 'sem chave'
)

select
    entidade,
    cnpj_raiz,
    if(entidade = 'estabelecimentos', cnpj_ordem, null) as cnpj_ordem
from rejected
