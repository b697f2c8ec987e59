select
    cnpj_raiz,
    tipo_socio,
    nome_socio,
    cpf_socio,
    cnpj_raiz_socio,
    qualificacao_socio,
    dat_entrada,
    pais,
    nome_representante,
    cpf_representante,
    qualificacao_representante,
    faixa_etaria
from {{ ref('stg_rfb__socios') }}
order by cnpj_raiz
