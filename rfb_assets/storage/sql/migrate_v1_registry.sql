-- Upper-case the CNPJs, and add the columns that transform version 2 introduced.
select
    * replace (upper(cnpj_completo) as cnpj_completo, upper(cnpj_raiz) as cnpj_raiz),
    ${added_columns},
    (
        sk_situacao_cadastral = 8 and motivo_situacao in (select codigo from ${ex_officio_reasons})
    ) is true as eh_baixa_de_oficio
from ${registry}
