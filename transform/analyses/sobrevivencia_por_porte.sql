-- Five-year survival by size, as a range: RFB may close an establishment years after it stopped trading.
select
    porte,
    sum(elegiveis_5a) as elegiveis,
    round(sum(sobreviventes_5a - incertos_5a) / sum(elegiveis_5a), 3) as taxa_minima,
    round(sum(sobreviventes_5a) / sum(elegiveis_5a), 3) as taxa_maxima
from {{ ref('mart_sobrevivencia_coorte') }}
where ano_coorte >= year({{ reference_date() }}) - 10 and elegiveis_5a > 0
group by all
order by porte
