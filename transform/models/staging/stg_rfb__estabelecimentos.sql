{{ config(materialized='view') }}

with source as ({{ select_deduplicated_rows('estabelecimentos') }})

select
    _fatia::integer as fatia,
    normalize_cnpj_part(cnpj_raiz, 8) as cnpj_raiz,
    normalize_cnpj_part(cnpj_ordem, 4) as cnpj_ordem,
    build_cnpj(cnpj_raiz, cnpj_ordem, cnpj_dv) as cnpj_completo,
    to_integer(ind_matriz_filial) as matriz_filial,
    masked(nome_fantasia) as nome_fantasia,
    to_integer(situacao) as situacao,
    coalesce(to_integer(situacao) = 2, false) as eh_ativa,
    to_date(dat_situacao) as dat_situacao,
    to_code(mot_situacao, 2) as motivo_situacao,
    masked(cidade_exterior) as cidade_exterior,
    to_code(pais, 3) as pais,
    to_date(dat_inicio_atividade) as dat_inicio_atividade,
    to_code(cnae_principal, 7) as cnae_principal,
    mask_cnae_list(cnaes_secundarios) as cnaes_secundarios,
    -- The registry masks these four, for the third of the rows that may show them.
    trim_to_null(tip_logradouro) as tipo_logradouro,
    trim_to_null(logradouro) as logradouro,
    trim_to_null(num_logradouro) as numero,
    trim_to_null(compl_logradouro) as complemento,
    masked(bairro) as bairro,
    to_cep(cep) as cep,
    to_code(uf, 0) as uf,
    to_code(municipio, 4) as municipio_rfb,
    masked(sit_especial) as situacao_especial,
    to_date(dat_sit_especial) as dat_situacao_especial
from source
