-- The events of the ranked municipalities. The other survival horizons are not selected, so they are not computed.
select
    sk_municipio,
    aberturas,
    encerramentos,
    baixas_de_oficio,
    survival_counts_3
from (${events})
semi join ${ranks_table} using (sk_municipio)
