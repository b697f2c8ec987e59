-- Add `alerta`, and set the Simples and MEI options to NULL where the source line was rejected.
-- The join is on a grouped key, so that DuckDB drops it from a query that does not read `alerta`.
select
    * exclude (has_head_office, head_office_status)
    replace (
        if(${is_option_unknown}, null, opcao_simples) as opcao_simples,
        if(${is_option_unknown}, null, opcao_mei) as opcao_mei
    ),
    build_alert(${status}, eh_matriz, if(has_head_office, head_office_status, describe_status(null, null))) as alerta
from ${registry}
left join ( -- noqa: ST05
    select
        fatia,
        cnpj_raiz,
        true as has_head_office,
        min(${status}) as head_office_status
    from (
        select * from ${registry}
        where eh_matriz
    )
    semi join (
        select * from ${registry}
        where not eh_matriz
    ) using (fatia, cnpj_raiz)
    group by fatia, cnpj_raiz
) using (fatia, cnpj_raiz)
