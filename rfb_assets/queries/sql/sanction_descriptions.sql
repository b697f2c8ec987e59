-- The sanctions of each root as one text, with those in force first.
select
    cnpj_raiz as described_root,
    string_agg(
        concat_ws(
            ', ',
            case when vigente then 'VIGENTE' when dat_inicio > $today then 'A INICIAR' else 'ENCERRADA' end
            || ': ' || concat_ws(' ', tipo, '(' || cadastro || ')'),
            orgao,
            'abrangência: ' || coalesce(abrangencia, 'não informada'),
            'início: ' || strftime(dat_inicio, '%d/%m/%Y'),
            'fim: ' || coalesce(strftime(dat_fim, '%d/%m/%Y'), 'não informado')
        ),
        ' | ' order by vigente desc, dat_inicio desc, cadastro asc, codigo asc
    ) as sanctions_text
from sanctions
where cnpj_raiz in (${roots})
group by cnpj_raiz
