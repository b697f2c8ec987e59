-- Joins run in the written order, with the hashes on the build side.
set disabled_optimizers = 'join_order,build_side_probe_side';
set enable_external_file_cache = false;

create macro format_code(code) as lpad(nullif(code, -1)::text, 2, '0');

create macro format_flag(flag) as if(flag, 'S', 'N');

create macro is_public_row(e) as
is_street_public(e.sk_natureza_juridica, e.opcao_mei, e.dat_opcao_mei, e.dat_exclusao_mei);

-- The street of a record that moved while its owner was unreadable is unknown.
create macro has_public_street(e) as is_public_row(e) and (e.registro = 'publicado' or e.logradouro is not null);

create macro lacks_company(e) as e.motivo_fora_bh is not distinct from 'empresa';

create macro lacks_simples(e) as e.opcao_simples is null or e.opcao_mei is null;

-- Returns NULL for a head office, and for a branch whose head office is unknown.
create macro get_head_office_status(e) as case
    when not e.eh_matriz
        then nullif(
            coalesce(nullif(regexp_extract(e.alerta, 'MATRIZ: (.*)', 1), ''), 'ATIVA'), describe_status(null, null)
        )
end;

create macro lacks_head_office(e) as not e.eh_matriz and get_head_office_status(e) is null;

create macro replace_head_office_status(e, source) as build_alert(
    nullif(regexp_replace(e.alerta, '(; )?MATRIZ: .*', ''), ''),
    false,
    nullif(coalesce(get_head_office_status(source), describe_status(null, null)), 'ATIVA')
);

-- An unreadable owner hides the street of `b`. That of `a` still applies if the CEP and municipality are the same.
create macro keeps_street(a, b) as
(lacks_company(b) or lacks_simples(b)) and a.cep = b.cep and a.municipio_rfb = b.municipio_rfb;

create macro format_street(e) as nullif(concat_ws(', ', e.logradouro, e.numero, e.complemento), '');

-- A change of owner can hide or reveal the street. That is not an address change, and the street must stay hidden.
create macro format_address(e, counterpart) as nullif(concat_ws(
    ', ', case when has_public_street(e) and has_public_street(counterpart) then format_street(e) end,
    mask_district(e.bairro, has_public_street(e) and has_public_street(counterpart)),
    e.cep
), '');

create macro list_secondary_cnaes(e) as list_sort(list_distinct(secondary_cnaes(e.cnaes_secundarios)));

create macro build_change(tipo, old_value, new_value, event_date := null) as
{ 'tipo': tipo, 'valor_anterior': old_value::text, 'valor_novo': new_value::text, 'dat_evento': event_date::date };

create macro omit_if(is_omitted, result) as case when not is_omitted then result end;

create macro build_status_change(a, b) as build_change(
    if(b.sk_situacao_cadastral = 8, 'baixa', 'situacao'),
    format_code(a.sk_situacao_cadastral), format_code(b.sk_situacao_cadastral), b.dat_situacao
);

create macro build_special_status_change(a, b) as
build_change('situacao_especial', a.situacao_especial, b.situacao_especial, b.dat_situacao_especial);

-- A name that is a person's in either month is masked in both, so that a new legal nature is not a rename.
create macro build_name_change(tipo, old_name, new_name, a, b) as build_change(
    tipo, mask_person_name(old_name, b.sk_natureza_juridica), mask_person_name(new_name, a.sk_natureza_juridica)
);

-- `regime` is 'simples' or 'mei'. The dates are compared only where the option is unchanged.
create macro build_option_changes(regime, old_option, new_option, old_start, new_start, old_end, new_end) as [
    omit_if(
        old_option is null or new_option is null,
        build_change(regime, format_flag(old_option), format_flag(new_option), if(new_option, new_start, new_end))
    ),
    omit_if(old_option is distinct from new_option, build_change('dat_opcao_' || regime, old_start, new_start)),
    omit_if(old_option is distinct from new_option, build_change('dat_exclusao_' || regime, old_end, new_end))
];

create table rejected_before as select * from ${rejected_before};

create table rejected_after as select * from ${rejected_after};

create macro is_rejected(cnpj, table_name) as exists (
    select 1 from query_table(table_name) as rejected
    where
        rejected.entidade = 'estabelecimentos' and rejected.cnpj_raiz = left(cnpj, 8)
        and coalesce(rejected.cnpj_ordem = substr(cnpj, 9, 4), true)
);

create table other_changes as select * from (${other_changes});

create table digests (lado text, row_count bigint, digest hugeint);
