-- Approximate three of RFB's code lists from the dimensions, which the connection must have.
select
    'cnaes' as lista,
    codigo_subclasse as codigo,
    descricao_subclasse as descricao
from dim_cnae
where sk_cnae > 0
union all
select
    'municipios' as lista,
    codigo_rfb as codigo,
    upper(strip_accents(nome_municipio)) as descricao
from dim_municipio
where sk_municipio > 0
union all
select
    'naturezas' as lista,
    codigo_natureza_juridica as codigo,
    descricao_natureza_juridica as descricao
from dim_natureza_juridica
where sk_natureza_juridica >= 0
