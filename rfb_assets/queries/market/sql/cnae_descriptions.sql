-- Each subclass with its description from Base dos Dados, followed by RFB's where that differs.
with subclasses as (
    select * from dim_cnae
    where sk_cnae > 0
),

rfb_codes as (
    select * from codigos_rfb
    where lista = 'cnaes'
)

select
    coalesce(codigo_subclasse, codigo) as code,
    list_filter([descricao_subclasse, nullif(descricao, descricao_subclasse)], lambda text: text is not null)
        as descriptions
from subclasses
full join rfb_codes on subclasses.codigo_subclasse = rfb_codes.codigo
where regexp_full_match(code, '[0-9]{7}') and coalesce(descricao_subclasse, descricao) is not null
order by code
