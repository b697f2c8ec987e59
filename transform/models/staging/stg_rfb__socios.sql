{{ config(materialized='view') }}

with source as (
    select
        *,
        -- Band 2 is ages 13 to 20, and band 0 has no age. Roles 30 and 68 are those of a minor.
        (
            faixa_etaria in ('3', '4', '5', '6', '7', '8', '9')
            or (faixa_etaria = '0' and qualificacao_socio not in ('30', '68'))
        ) is true as pode_nomear
    from {{ source('rfb', 'socios') }}
)

select
    case
        when regexp_full_match(cnpj_raiz, ' *[0-9A-Za-z]{1,8} *') then normalize_cnpj_part(cnpj_raiz, 8)
    end as cnpj_raiz,
    case tipo_socio when '1' then 1 when '2' then 2 when '3' then 3 end::tinyint as tipo_socio,
    case when pode_nomear then masked(nome_socio) end as nome_socio,
    case
        when pode_nomear and regexp_full_match(documento_socio, '\*{3}\d{6}\*\*') then documento_socio
    end as cpf_socio,
    -- RFB published the full CNPJ through 2026-07, and only the root since.
    case
        when tipo_socio = '1' then nullif(upper(regexp_extract(documento_socio, '^ *(\w{8})(?:\w{4}\d\d)? *$', 1)), '')
    end as cnpj_raiz_socio,
    parse_lookup_code(qualificacao_socio, 2) as qualificacao_socio,
    to_date(dat_entrada) as dat_entrada,
    parse_lookup_code(pais, 3) as pais,
    masked(nome_representante) as nome_representante,
    case
        when documento_representante <> '***000000**'
            then nullif(regexp_extract(documento_representante, '^\*{3}\d{6}\*\*$'), '')
    end as cpf_representante,
    parse_lookup_code(qualificacao_representante, 2) as qualificacao_representante,
    try_cast(parse_lookup_code(faixa_etaria, 1) as tinyint) as faixa_etaria
from source
