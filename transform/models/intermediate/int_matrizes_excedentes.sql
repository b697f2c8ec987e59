{{ config(materialized='parquet_by_pass') }}

-- Reads raw, because DuckDB plans all the masks of the staging view for each reference, and there are four per bucket.
with head_offices as not materialized (
    select
        normalize_cnpj_part(cnpj_raiz, 8) as raiz,
        build_cnpj(cnpj_raiz, cnpj_ordem, cnpj_dv) as cnpj_completo,
        coalesce(to_integer(situacao) = 2, false) as eh_ativa
    from ({{ select_deduplicated_rows('estabelecimentos') }})
    where case when ind_matriz_filial = '1' then true else to_integer(ind_matriz_filial) = 1 end
)

select cnpj_completo
from ({{ select_duplicate_rows('head_offices', 'raiz', 'eh_ativa desc, cnpj_completo', 'get_root_number(raiz)') }})
