select
    cnpj_raiz,
    1::tinyint as tipo_socio,
    razao_social_socio as nome_socio,
    null::varchar as cpf_socio,
    cnpj_raiz_socio,
    qualificacao_socio,
    dat_entrada,
    null::varchar as pais,
    null::varchar as nome_representante,
    null::varchar as cpf_representante,
    null::varchar as qualificacao_representante,
    0::tinyint as faixa_etaria
from ${bridge}
