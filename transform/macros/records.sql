{% macro define_record_macros() %}
-- Keys, statuses and labels of a record. Python runs this file without its first and last lines, so it is plain SQL.

-- Returns the first digit of `root`, or 10 if it starts with another character. The xor maps only digits below 10.
create or replace macro get_bucket(root) as least(xor(ascii(root), ascii('0')), 10);

-- Returns the sort key of a partner: the six digits of `masked_cpf`, and 16 bits of `name`. DuckDB's hash()
-- may change between versions, and md5() would double the time of the sort.
create or replace macro get_person_key(name, masked_cpf) as
    substr(masked_cpf, 4, 6)::bigint * 65536
    + strlen(name) % 64 * 1024 + ascii(name) % 32 * 32 + ascii(substr(name, 9, 1)) % 32;

-- These two return a part of the key at the start of the rejected `line`, or NULL if that part is malformed.
create or replace macro parse_rejected_root(line) as nullif(upper(regexp_extract(line, '^"?([0-9A-Za-z]{8})\b', 1)), '');

create or replace macro parse_rejected_order(line) as
    nullif(upper(regexp_extract(line, '^"?[0-9A-Za-z]{8}"?;"?([0-9A-Za-z]{4})\b', 1)), '');

-- Returns NULL only for an active establishment with no special status. `status_label` is NULL for an unknown status.
create or replace macro describe_status(status_label, special_status) as
    case
        when status_label = 'ATIVA' then special_status
        when special_status is null then coalesce(status_label, 'SITUAÇÃO DESCONHECIDA')
        else coalesce(status_label, 'SITUAÇÃO DESCONHECIDA') || ', ' || special_status
    end;

-- `own_status` and `head_office_status` come from describe_status().
create or replace macro build_alert(own_status, is_head_office, head_office_status) as
    case
        when is_head_office or head_office_status is null then own_status
        else concat_ws('; ', own_status, 'MATRIZ: ' || head_office_status)
    end;

-- Returns the label of each code that the change feed stores, by change type. Each parameter is the name of a table.
create or replace macro select_change_labels(
    statuses := 'dim_situacao_cadastral', sizes := 'dim_porte', municipalities := 'dim_municipio',
    activities := 'dim_cnae', legal_natures := 'dim_natureza_juridica', rfb_codes := 'codigos_rfb'
) as table
    select unnest(['baixa', 'situacao']) as tipo, codigo_situacao_cadastral as codigo, rotulo_situacao_cadastral as rotulo
    from query_table(statuses)
    union all select 'porte', codigo_porte, rotulo_porte from query_table(sizes)
    union all select 'municipio', codigo_rfb, nome_municipio || '/' || sigla_uf
    from query_table(municipalities) where codigo_rfb is not null
    union all select 'cnae_principal', codigo_subclasse, codigo_subclasse || ' ' || descricao_subclasse
    from query_table(activities)
    union all select 'natureza_juridica', codigo_natureza_juridica, descricao_natureza_juridica
    from query_table(legal_natures)
    union all select 'motivo_situacao', codigo, descricao from query_table(rfb_codes) where lista = 'motivos'
    union all select 'qualificacao_responsavel', codigo, descricao from query_table(rfb_codes) where lista = 'qualificacoes'
    union all select 'pais', codigo, descricao from query_table(rfb_codes) where lista = 'paises'
    union all values ('matriz_filial', '1', 'MATRIZ'), ('matriz_filial', '2', 'FILIAL');

-- Returns one row per establishment and distinct secondary CNAE. Each parameter is the name of a table or CTE.
create or replace macro select_secondary_cnae_bridge(registry_table, cnae_table := 'dim_cnae') as table
    select cnpj_completo, coalesce(cnaes.sk_cnae, -1) as sk_cnae, codigo_cnae_secundario
    from (
        from (
            select cnpj_completo, codes, unnest(codes) as codigo_cnae_secundario, generate_subscripts(codes, 1) as code_index
            from (
                select cnpj_completo, secondary_cnaes(cnaes_secundarios) as codes
                from query_table(registry_table) where cnaes_secundarios is not null
            )
        )
        -- Keeping the first occurrence of each code is faster than DISTINCT.
        where codigo_cnae_secundario is not null and code_index = list_position(codes, codigo_cnae_secundario)
    )
    left join query_table(cnae_table) as cnaes on codigo_cnae_secundario = cnaes.codigo_subclasse;
{% endmacro %}
