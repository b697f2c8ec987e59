select
    e.line as linha,
    e.text as entrada,
    e.resultado,
    ${list_columns}
    companies.razao_social,
    ${status} as situacao_sancoes,
    sanctions.cadastro,
    sanctions.tipo,
    sanctions.vigente,
    sanctions.abrangencia,
    sanctions.orgao,
    sanctions.uf_orgao,
    sanctions.esfera_orgao,
    sanctions.dat_inicio,
    sanctions.dat_fim,
    sanctions.valor_multa,
    sanctions.processo,
    sanctions.codigo,
    sanctions.cnpj_completo,
    coalesce(sanctions.dat_lista, $list_date::date) as dat_lista
from ${outcomes} as e
left join (
    select
        cnpj_raiz,
        min(razao_social) as razao_social
    from ${establishments}
    group by cnpj_raiz
) as companies on e.entry_root = companies.cnpj_raiz
left join sanctioned_roots on e.entry_root = sanctioned_roots.sanctioned_root
left join sanctions on e.entry_root = sanctions.cnpj_raiz
order by e.position asc, sanctions.vigente desc, sanctions.dat_inicio desc, sanctions.cadastro asc, sanctions.codigo asc
