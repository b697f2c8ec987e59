with establishments as (
    select * from {{ ref('fct_estabelecimentos') }}
)

select
    (replace({{ setting('mes_referencia') }}, '-', '') || '01')::integer as sk_mes_referencia,
    sk_municipio,
    sk_cnae,
    sk_porte,
    sk_situacao_cadastral,
    opcao_mei,
    count(*) as qtd_estabelecimentos,
    count(if(eh_ativa, 1, null)) as qtd_ativos,
    coalesce(sum_ages(idade_anos), 0) as soma_idade_anos,
    count(if(eh_matriz, 1, null)) as qtd_matrizes,
    coalesce(sum(if(eh_matriz, capital_social, null)), 0)::decimal(18, 2) as soma_capital_social_matrizes,
    {{ setting('mes_referencia') }} as mes_referencia
from establishments
group by sk_municipio, sk_cnae, sk_porte, sk_situacao_cadastral, opcao_mei
