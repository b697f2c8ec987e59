{{ config(materialized='view') }}

with source as ({{ select_deduplicated_rows('empresas') }})

select
    normalize_cnpj_part(cnpj_raiz, 8) as cnpj_raiz,
    masked(razao_social) as razao_social,
    to_code(natureza_jur, 4) as natureza_juridica,
    to_code(qualificacao_resp, 2) as qualificacao_responsavel,
    to_money(capital_soc) as capital_social,
    to_integer(porte) as porte,
    masked(ente_fed_resp) as ente_federativo_responsavel
from source
