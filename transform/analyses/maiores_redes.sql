-- The companies with the most active establishments.
select
    cnpj_raiz,
    any_value(razao_social) as empresa,
    count(*) as ativos
from {{ ref('estabelecimentos') }}
where eh_ativa
group by cnpj_raiz
order by ativos desc, cnpj_raiz asc
