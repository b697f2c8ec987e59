select
    municipalities.sk_municipio,
    municipalities.nome_municipio,
    coalesce(codes.descricao, municipalities.nome_municipio) as nome_rfb,
    municipalities.sigla_uf,
    municipalities.nome_uf,
    coalesce(municipalities.populacao, 0) as populacao
from dim_municipio as municipalities
left join codigos_rfb as codes on municipalities.codigo_rfb = codes.codigo and codes.lista = 'municipios'
where municipalities.sk_municipio > 0
order by municipalities.sk_municipio
