-- `a` is the older row and `b` the newer one. One event produces one row, so a column that depends on another, such as
-- the date of a status, is compared only where that other column is unchanged.
-- A rejected record is compared through its last readable version. If it has none, the dates in the next month's record
-- show which events happened in between.
create table changes as
with older as (
    select * from versions
    where comparado and lado = 'anterior'
),

newer as (
    select
        *,
        is_rejected(cnpj_completo, 'rejected_before') as was_rejected
    from versions
    where comparado and lado = 'novo'
)

select
    cnpj_completo,
    unnest(list_filter(case  -- noqa: AL03
        when a.cnpj_completo is null
            then if(
                b.was_rejected and (b.dat_inicio_atividade >= ${recent_date}) is not true,
                [
                    omit_if((b.dat_situacao >= ${recent_date}) is not true, build_status_change(a, b)),
                    omit_if((b.dat_situacao_especial >= ${recent_date}) is not true, build_special_status_change(a, b))
                ],
                [build_change('abertura', null, b.razao_social, b.dat_inicio_atividade)]
            )
        when b.cnpj_completo is null then [build_change('removido', a.razao_social, null)]
        else list_concat(
            [
                build_status_change(a, b),
                omit_if(
                    a.sk_situacao_cadastral is distinct from b.sk_situacao_cadastral,
                    build_change('motivo_situacao', a.motivo_situacao, b.motivo_situacao)
                ),
                omit_if(
                    a.sk_situacao_cadastral is distinct from b.sk_situacao_cadastral,
                    build_change('dat_situacao', a.dat_situacao, b.dat_situacao)
                ),
                build_special_status_change(a, b),
                omit_if(
                    a.situacao_especial is distinct from b.situacao_especial,
                    build_change('dat_situacao_especial', a.dat_situacao_especial, b.dat_situacao_especial)
                ),
                if(
                    a.municipio_rfb is distinct from b.municipio_rfb,
                    build_change('municipio', a.municipio_rfb, b.municipio_rfb),
                    build_change('endereco', format_address(a, b), format_address(b, a))
                ),
                omit_if(
                    a.municipio_rfb is distinct from b.municipio_rfb,
                    build_change('uf', a.uf, b.uf)
                ),
                omit_if(
                    list_secondary_cnaes(a) is not distinct from list_secondary_cnaes(b),
                    build_change('cnaes_secundarios', a.cnaes_secundarios, b.cnaes_secundarios)
                ),
                build_name_change('nome_fantasia', a.nome_fantasia, b.nome_fantasia, a, b),
                build_change('cnae_principal', a.cnae_principal, b.cnae_principal),
                omit_if(
                    get_head_office_status(a) is null or get_head_office_status(b) is null,
                    build_change('situacao_matriz', get_head_office_status(a), get_head_office_status(b))
                ),
                build_change('matriz_filial', a.matriz_filial, b.matriz_filial),
                build_change('pais', a.pais, b.pais),
                build_change('cidade_exterior', a.cidade_exterior, b.cidade_exterior),
                build_change('dat_inicio_atividade', a.dat_inicio_atividade, b.dat_inicio_atividade)
            ],
            omit_if(lacks_company(a) or lacks_company(b), [
                build_change('porte', format_code(a.sk_porte), format_code(b.sk_porte)),
                build_name_change('razao_social', a.razao_social, b.razao_social, a, b),
                build_change('natureza_juridica', a.natureza_juridica, b.natureza_juridica),
                build_change('capital_social', a.capital_social, b.capital_social),
                build_change(
                    'ente_federativo_responsavel', a.ente_federativo_responsavel, b.ente_federativo_responsavel
                ),
                omit_if(
                    a.natureza_juridica is distinct from b.natureza_juridica,
                    build_change('qualificacao_responsavel', a.qualificacao_responsavel, b.qualificacao_responsavel)
                )
            ]),
            build_option_changes(
                'simples', a.opcao_simples, b.opcao_simples,
                a.dat_opcao_simples, b.dat_opcao_simples, a.dat_exclusao_simples, b.dat_exclusao_simples
            ),
            build_option_changes(
                'mei', a.opcao_mei, b.opcao_mei,
                a.dat_opcao_mei, b.dat_opcao_mei, a.dat_exclusao_mei, b.dat_exclusao_mei
            )
        )
    end, lambda candidate: candidate['tipo'] in ('abertura', 'removido') or (
        candidate['valor_anterior'] is distinct from candidate['valor_novo']
    )), recursive := true),
    a.sk_municipio as sk_municipio_anterior,
    b.sk_municipio as sk_municipio_novo,
    a.sk_cnae as sk_cnae_anterior,
    b.sk_cnae as sk_cnae_novo
from newer as b
full join older as a using (cnpj_completo)
