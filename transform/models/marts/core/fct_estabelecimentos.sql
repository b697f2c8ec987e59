select
    cnpj_completo,
    sk_municipio,
    sk_cnae,
    sk_natureza_juridica,
    sk_porte,
    sk_situacao_cadastral,
    sk_data_inicio_atividade,
    sk_data_situacao,
    idade_anos,
    opcao_simples is true as opcao_simples,
    opcao_mei is true as opcao_mei,
    capital_social,
    eh_matriz,
    eh_ativa
from {{ ref('estabelecimentos') }}
