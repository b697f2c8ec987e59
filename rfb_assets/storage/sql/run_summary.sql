-- One row for each run in the test history.
select
    invocation_id,
    mes_referencia,
    executado_em,
    count(*) as testes,
    count(*) filter (status = 'pass') as aprovados,
    count(*) filter (status = 'warn') as avisos,
    count(*) filter (status in ('fail', 'error')) as reprovados,
    count(*) filter (status = 'skipped') as pulados,
    sum(falhas)::bigint as linhas_com_falha
from ${test_history}
group by all
order by executado_em
