-- The count model's inputs, one row per macro-region. The first digit of an IBGE id is the macro-region.
select
    min(nome_regiao) as nome_regiao,
    list(id_municipio order by id_municipio) as id_municipio,
    list(uf order by id_municipio) as uf,
    list(populacao order by id_municipio) as populacao,
    list(pib_per_capita order by id_municipio) as pib_per_capita,
    list(renda order by id_municipio) as renda
from (${municipalities})
where populacao > 0
group by sk_municipio // 1000000
order by min(sk_municipio)
