select
    sk_municipio,
    upper(nome_municipio) as municipio,
    upper(nome_microrregiao) as microrregiao_municipio,
    upper(nome_mesorregiao) as mesorregiao_municipio,
    nullif(upper(sigla_uf), 'NI') as uf,
    min(sk_municipio) over (partition by municipio, microrregiao_municipio, mesorregiao_municipio, uf) as sk_rotulo
from {{ ref('dim_municipio') }}
where sk_municipio <> -1
