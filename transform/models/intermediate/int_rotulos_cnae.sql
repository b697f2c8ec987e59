select
    sk_cnae,
    codigo_subclasse as cnae_principal,
    upper(descricao_subclasse) as desc_cnae_principal,
    upper(descricao_grupo) as grupo_cnae_principal
from {{ ref('dim_cnae') }}
where sk_cnae <> -1
