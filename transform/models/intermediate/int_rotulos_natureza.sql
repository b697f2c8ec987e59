select
    sk_natureza_juridica,
    upper(descricao_natureza_juridica) as natureza_juridica,
    min(sk_natureza_juridica) over (partition by natureza_juridica) as sk_rotulo
from {{ ref('dim_natureza_juridica') }}
where sk_natureza_juridica <> -1
