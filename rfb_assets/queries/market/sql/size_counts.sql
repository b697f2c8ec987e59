select
    porte,
    count(*) filter (eh_ativa) as ativos,
    count(*) filter (not eh_ativa) as inativos,
    avg(idade_anos::decimal(9, 1)) as idade_media
from ${competitors_table}
group by sk_porte, porte
order by sk_porte
