"""The change types and the columns of the change feed."""

REGISTRY_CHANGE_TYPES = (
    *("abertura", "baixa", "situacao", "municipio", "endereco", "cnae_principal", "razao_social"),
    *("natureza_juridica", "porte", "capital_social", "simples", "mei", "removido"),
    *("nome_fantasia", "cnaes_secundarios", "motivo_situacao", "situacao_especial", "matriz_filial"),
    *("qualificacao_responsavel", "ente_federativo_responsavel", "pais", "cidade_exterior", "uf"),
    *("dat_inicio_atividade", "dat_situacao", "dat_situacao_especial"),
    *("dat_opcao_simples", "dat_exclusao_simples", "dat_opcao_mei", "dat_exclusao_mei", "situacao_matriz"),
)
PARTNER_CHANGE_TYPES = ("entrada_socio", "saida_socio")
CHANGE_TYPES = (*REGISTRY_CHANGE_TYPES, *PARTNER_CHANGE_TYPES)
# A feed that was written before row versions existed lacks these types.
VERSIONED_CHANGE_TYPES = ("situacao_matriz",)

FEED_COLUMNS = (
    *("cnpj_completo", "tipo", "valor_anterior", "valor_novo", "sk_municipio_anterior", "sk_municipio_novo"),
    *("sk_cnae_anterior", "sk_cnae_novo", "mes_referencia", "dat_evento", "mes_anterior"),
)
