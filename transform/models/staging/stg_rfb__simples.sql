{{ config(materialized='view') }}

with source as ({{ select_deduplicated_rows('simples') }})

select
    normalize_cnpj_part(cnpj_raiz, 8) as cnpj_raiz,
    to_flag(opcao_simples) as opcao_simples,
    to_date(dat_opcao_simples) as dat_opcao_simples,
    to_date(dat_exclusao_simples) as dat_exclusao_simples,
    to_flag(opcao_mei) as opcao_mei,
    to_date(dat_opcao_mei) as dat_opcao_mei,
    to_date(dat_exclusao_mei) as dat_exclusao_mei
from source
