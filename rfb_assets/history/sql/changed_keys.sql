select
    fatia,
    cnpj_completo,
    min(step) as step,
    ${first_position} + row_number() over (partition by fatia order by cnpj_completo) as posicao
from ${stored_rows}
where registro = 'publicado'
group by fatia, cnpj_completo
