"""The registry's columns, and those that a row version stores."""

REGISTRY_COLUMNS = """
    cnpj_completo sk_municipio sk_cnae sk_natureza_juridica sk_porte sk_situacao_cadastral sk_data_inicio_atividade
    sk_data_situacao idade_anos opcao_simples opcao_mei capital_social eh_matriz eh_ativa cnpj_raiz razao_social
    nome_fantasia motivo_situacao dat_situacao dat_inicio_atividade cnae_principal cnaes_secundarios natureza_juridica
    dat_opcao_simples dat_exclusao_simples dat_opcao_mei dat_exclusao_mei logradouro numero complemento bairro cep
    municipio_rfb uf motivo_fora_bh fatia tipo_logradouro matriz_filial situacao_especial dat_situacao_especial
    cidade_exterior pais qualificacao_responsavel ente_federativo_responsavel consta_no_simples eh_baixa_de_oficio
    alerta""".split()  # noqa: SIM905

# These columns depend on the month's reference date, `{as_of}`, so they are recomputed instead of stored.
DATED_COLUMNS = {
    "sk_data_inicio_atividade": "to_date_key(dat_inicio_atividade, {as_of})",
    "sk_data_situacao": "to_date_key(dat_situacao, {as_of})",
    "idade_anos": "registry_age(dat_inicio_atividade, eh_ativa, {as_of})",
}
STORED_COLUMNS = [name for name in REGISTRY_COLUMNS if name not in DATED_COLUMNS]
STREET_COLUMNS = ("tipo_logradouro", "logradouro", "numero", "complemento")
# The columns that gold's versions store exactly as the registry does.
WEIGHTED_COLUMNS = [name for name in STORED_COLUMNS if name not in (*STREET_COLUMNS, "bairro")]
COMPANY_COLUMNS = (
    *("razao_social", "natureza_juridica", "sk_natureza_juridica", "sk_porte", "capital_social"),
    *("qualificacao_responsavel", "ente_federativo_responsavel", "motivo_fora_bh"),
)
SIMPLES_COLUMNS = (
    *("opcao_simples", "dat_opcao_simples", "dat_exclusao_simples", "opcao_mei", "dat_opcao_mei", "dat_exclusao_mei"),
)
