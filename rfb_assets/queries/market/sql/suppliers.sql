with candidates as not materialized (
    select * from (${establishments})
    where ${prefilter}
    -- Prevents DuckDB from evaluating supplied_cnae before the prefilter.
    offset 0  -- noqa: AM09
)

select
    *,
    supplied_cnae(cnae_principal, cnaes_secundarios, $codes) as cnae_fornecido,
    supplied_via(cnae_principal, $codes) as via
from candidates
where cnae_fornecido is not null
