with entries as (
    select
        cnpj_raiz,
        concat_ws(', ', coalesce(nome_socio, $omitted_name), cnpj_raiz_socio, cpf_socio)
        || coalesce(' (' || desc_qualificacao_socio || ')', '') as entry
    from (${partners})
),

lists as (
    select
        cnpj_raiz,
        list_sort(list(entry)) as entry_list
    from entries
    group by cnpj_raiz
)

select
    cnpj_raiz,
    concat_ws(
        '; ',
        array_to_string(list_slice(entry_list, 1, $max_count), '; '),
        case when len(entry_list) > $max_count then 'E MAIS ' || (len(entry_list) - $max_count) end,
        case when rejected.cnpj_raiz is not null then $unreadable_text end
    ) as partners_text
from lists
full join (select distinct cnpj_raiz from ${rejected_partners}) as rejected using (cnpj_raiz)
