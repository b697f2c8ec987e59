-- The names of each municipality: both sources' spellings, with and without the state, and both sources' codes.
-- DATASUS writes IBGE's id without its check digit.
select distinct
    unnest([
        nome_municipio, nome_municipio || '/' || sigla_uf, descricao, descricao || '/' || sigla_uf,
        id_municipio_ibge, left(id_municipio_ibge, 6), codigo_rfb, ltrim(codigo_rfb, '0')
    ]) as name,
    nome_municipio || '/' || sigla_uf as label,
    sk_municipio,
    sigla_uf
from dim_municipio
left join (select * from codigos_rfb where lista = 'municipios') on codigo_rfb = codigo
where sk_municipio > 0 and ${state_condition}
