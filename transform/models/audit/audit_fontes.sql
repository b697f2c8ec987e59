-- The checks that need the raw text, or a column that the registry omits.
with companies as ({{ select_deduplicated_rows('empresas') }}),

establishments as ({{ select_deduplicated_rows('estabelecimentos') }}),

tax_options as ({{ select_deduplicated_rows('simples') }}),

company_failures as (
    select
        cnpj_raiz as chave,
        flag_failure(_fatia is distinct from get_bucket(pad_code(cnpj_raiz, 8)), 'empresas') as roots_in_wrong_slice,
        flag_failure({{ is_outside_domain('porte', 'seed_portes') }}, porte) as size_outside_domain,
        flag_failure({{ is_unknown_code('pad_code(natureza_jur, 4)', 'naturezas') }}, natureza_jur) as unknown_nature,
        flag_failure({{ is_unknown_code('pad_code(qualificacao_resp, 2)', 'qualificacoes') }}, qualificacao_resp)
            as unknown_qualification,
        case
            when is_unparsable(capital_soc, to_money(capital_soc)) then 'capital_soc'
            when is_unparsable(porte, to_integer(porte)) then 'porte'
        end as empresas_lost_in_typing
    from companies
),

establishment_failures as (
    select
        concat(cnpj_raiz, cnpj_ordem, cnpj_dv) as chave,
        flag_failure(_fatia is distinct from get_bucket(pad_code(cnpj_raiz, 8)), 'estabelecimentos')
            as roots_in_wrong_slice,
        flag_failure({{ is_outside_domain('situacao', 'seed_situacoes_cadastrais') }}, situacao)
            as status_outside_domain,
        flag_failure({{ is_outside_domain('ind_matriz_filial', 'seed_matriz_filial') }}, ind_matriz_filial)
            as head_office_flag_outside_domain,
        flag_failure({{ is_unknown_code('pad_code(pais, 3)', 'paises') }}, pais) as unknown_country,
        case
            {% for column in ['dat_situacao', 'dat_inicio_atividade', 'dat_sit_especial'] %}
                when is_unparsable_date({{ column }}) then '{{ column }}'
            {% endfor %}
            when is_unparsable(situacao, to_integer(situacao)) then 'situacao'
            when is_unparsable(ind_matriz_filial, to_integer(ind_matriz_filial)) then 'ind_matriz_filial'
        end as estabelecimentos_lost_in_typing
    from establishments
),

tax_option_failures as (
    select
        cnpj_raiz as chave,
        flag_failure(_fatia is distinct from get_bucket(pad_code(cnpj_raiz, 8)), 'simples') as roots_in_wrong_slice,
        case
            {% for regime in ['simples', 'mei'] %}
                when is_unparsable(opcao_{{ regime }}, to_flag(opcao_{{ regime }})) then 'opcao_{{ regime }}'
                when is_unparsable_date(dat_opcao_{{ regime }}) then 'dat_opcao_{{ regime }}'
                when is_unparsable_date(dat_exclusao_{{ regime }}) then 'dat_exclusao_{{ regime }}'
            {% endfor %}
        end as simples_lost_in_typing
    from tax_options
)

{{ count_failures('company_failures', source('rfb', 'empresas')) }}
union all
{{ count_failures('establishment_failures', source('rfb', 'estabelecimentos')) }}
union all
{{ count_failures('tax_option_failures', source('rfb', 'simples')) }}
