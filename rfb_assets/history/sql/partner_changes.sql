-- noqa: disable=AL05
-- A partner may be missing from a month only because its record was rejected, which is not a change.
select
    cnpj_raiz,
    'entrada_socio' as tipo,
    null as valor_anterior,
    cnpj_raiz_socio as valor_novo,
    min(dat_entrada) as dat_evento
from ${links_after} as links_after
anti join ${links_before} as links_before using (cnpj_raiz, cnpj_raiz_socio)
anti join ${rejected_before} as rejected_before using (cnpj_raiz)
group by cnpj_raiz, cnpj_raiz_socio
union all
select distinct
    cnpj_raiz,
    'saida_socio' as tipo,
    cnpj_raiz_socio as valor_anterior,
    null as valor_novo,
    null as dat_evento
from ${links_before} as links_before
anti join ${links_after} as links_after using (cnpj_raiz, cnpj_raiz_socio)
anti join ${rejected_after} as rejected_after using (cnpj_raiz)
