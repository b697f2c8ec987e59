{{ config(materialized='parquet_by_pass') }}

with registry as not materialized (
    select * from {{ ref('estabelecimentos') }}
    where is_in_current_bucket(cnpj_completo)
),

derived_columns as (
    select
        *,
        to_cnpj_number(cnpj_completo) as cnpj_numerico,
        signed_age(dat_inicio_atividade, eh_ativa, {{ reference_date() }}) as idade,
        greatest(dat_inicio_atividade, dat_situacao) as ultima_data
    from registry
),

validated as (
    select
        *,
        coalesce(is_valid_numeric_cnpj(cnpj_numerico), is_valid_text_cnpj(cnpj_completo)) as confere
    from derived_columns
),

failures as (
    select
        cnpj_completo as chave,
        flag_failure(not confere or cnpj_numerico = 0, right(cnpj_completo, 2)) as wrong_check_digits,
        flag_failure(motivo_fora_bh = 'empresa', cnpj_raiz) as left_out_for_company,
        flag_failure(motivo_fora_bh = 'natureza_juridica', natureza_juridica) as left_out_for_nature,
        flag_failure(motivo_fora_bh = 'cnae_principal', cnae_principal) as left_out_for_cnae,
        flag_failure(motivo_fora_bh = 'municipio', municipio_rfb) as left_out_for_municipality,
        flag_failure({{ is_unknown_code('cnae_principal', 'cnaes') }}, cnae_principal) as unknown_cnae,
        flag_failure({{ is_unknown_code('municipio_rfb', 'municipios') }}, municipio_rfb) as unknown_municipality,
        flag_failure({{ is_unknown_code('motivo_situacao', 'motivos') }}, motivo_situacao) as unknown_reason,
        flag_failure(dat_situacao < dat_inicio_atividade, dat_situacao) as status_before_start,
        flag_failure(dat_inicio_atividade < calendar_start(), dat_inicio_atividade) as start_before_1900,
        flag_failure(
            ultima_data > coalesce({{ setting('data_extracao', 'date') }}, {{ reference_date() }}) + 1, ultima_data
        ) as dates_after_extract,
        flag_failure(idade not between 0 and 200, idade) as age_out_of_range,
        flag_failure(opcao_mei and not opcao_simples, dat_opcao_mei) as mei_outside_simples
    from validated
)

{{ count_failures('failures', ref('estabelecimentos')) }}
