{#
    Returns the rows of `relation` that are not the first of their `key`, in the order of `precedence`. Duplicates are
    rare, so only the rows that share a number derived from the key are ranked.

    That number is a hash, unless `key_number` maps the keys to a dense range. Then the numbers are first collected in
    64-bit bitmaps, which is several times faster than counting them, and only a bitmap with fewer bits set than rows
    is examined.
#}
{% macro select_duplicate_rows(relation, key, precedence=none, key_number=none) %}
    {% set number = key_number or 'hash(' ~ key ~ ')' %}
    select *
    from {{ relation }}
    semi join (
        select number
        from (select {{ number }} as number from {{ relation }})
        {% if key_number %}
            semi join (
                select number >> 6 as bitmap
                from (select {{ number }} as number from {{ relation }})
                group by bitmap
                having bit_count(bit_or(1::ubigint << (number & 63))) < count(*)
            ) on number >> 6 = bitmap
        {% endif %}
        {# Sorting millions of distinct numbers takes half as long as grouping them. #}
        qualify number = lag(number) over (order by number)
    ) as duplicates on {{ number }} = duplicates.number
    qualify row_number() over (partition by {{ key }} {% if precedence %}order by {{ precedence }}{% endif %}) > 1
{% endmacro %}


{# DuckDB macros for `key_number`. Equal keys get equal numbers; a collision only costs time. #}
{% macro define_key_number_macros() %}
create or replace macro get_root_number(root) as coalesce(try_cast(root as ubigint), hash(root));

create or replace macro get_branch_number(root, branch) as xor(get_root_number(root), hash(branch));

create or replace macro get_cnpj_number(cnpj) as
    ifnull(xor(try_cast(cnpj as ubigint) // 1000000, hash(try_cast(cnpj as ubigint) // 100 % 10000)), hash(cnpj));
{% endmacro %}


{# Returns the rows of `entity` that have no key or duplicate a preferred row. File order is irrelevant. #}
{% macro select_excluded_rows(entity) %}
    {% set options = {
        'empresas': {
            'key': 'normalize_cnpj_part(cnpj_raiz, 8)',
            'key_number': 'get_root_number(normalize_cnpj_part(cnpj_raiz, 8))',
            'order_by': 'trim_to_null(razao_social) is null, coalesce(to_integer(natureza_jur), 0) = 0',
            'tie_breakers': 'natureza_jur razao_social capital_soc porte qualificacao_resp ente_fed_resp',
        },
        'estabelecimentos': {
            'key': 'normalize_cnpj_part(cnpj_raiz, 8), normalize_cnpj_part(cnpj_ordem, 4), normalize_cnpj_part(cnpj_dv, 2)',
            'key_number': 'get_branch_number(normalize_cnpj_part(cnpj_raiz, 8), normalize_cnpj_part(cnpj_ordem, 4))',
            'order_by': 'to_date(dat_situacao) desc nulls last',
            'tie_breakers': 'ind_matriz_filial nome_fantasia situacao dat_situacao mot_situacao cidade_exterior pais
                dat_inicio_atividade cnae_principal cnaes_secundarios tip_logradouro logradouro num_logradouro
                compl_logradouro bairro cep uf municipio sit_especial dat_sit_especial',
        },
        'simples': {
            'key': 'normalize_cnpj_part(cnpj_raiz, 8)',
            'key_number': 'get_root_number(normalize_cnpj_part(cnpj_raiz, 8))',
            'order_by': 'to_date(dat_opcao_simples) desc nulls last, to_date(dat_opcao_mei) desc nulls last',
            'tie_breakers': 'opcao_simples dat_opcao_simples dat_exclusao_simples opcao_mei dat_opcao_mei dat_exclusao_mei',
        },
    }[entity] %}
    {% set precedence %}
        {{ options.order_by }}{% for column in options.tie_breakers.split() %}, trim_to_null({{ column }}){% endfor %}, _linha
    {% endset %}
    {% set has_key = 'fits_width(cnpj_raiz, 8)' ~ (' and fits_width(cnpj_ordem, 4) and fits_width(cnpj_dv, 2)' if 'ordem' in options.key else '') %}
    select concat({{ options.key }}) as chave, 'repetida' as motivo, _linha
    from ({{ select_duplicate_rows(source('rfb', entity), options.key, precedence, options.key_number) }})
    where {{ has_key }}
    union all
    select
        concat_ws(';', to_code(cnpj_raiz, 8){% if 'ordem' in options.key %}, to_code(cnpj_ordem, 4){% endif %}),
        'sem chave',
        _linha
    from {{ source('rfb', entity) }}
    where not ({{ has_key }})
{% endmacro %}


{# Returns one row per key of `entity`. With `recompute`, it finds the excluded rows itself and reads no model. #}
{% macro select_deduplicated_rows(entity, recompute=false) %}
    select *
    from {{ source('rfb', entity) }}
    anti join (
        {% if recompute %}
            {{ select_excluded_rows(entity) }}
        {% else %}
            select _linha from {{ ref('stg_rfb__duplicatas') }} where entidade = '{{ entity }}'
        {% endif %}
    ) using (_linha)
{% endmacro %}


{# Returns one row per non-NULL `key` of a small source. Non-NULL values take precedence, then the lowest. #}
{% macro select_one_row_per_key(source_name, table, key) %}
    select * from {{ source(source_name, table) }} as source_row
    where {{ key | join(' is not null and ') }} is not null
    qualify row_number() over (partition by {{ key | join(', ') }} order by source_row) = 1
{% endmacro %}


{% macro select_rfb_lookup(name, width) %}
    select pad_code(codigo, {{ width }}) as codigo, masked(descricao) as descricao
    from ({{ select_one_row_per_key('rfb', name, ['parse_lookup_code(codigo, %d)' | format(width)]) }})
{% endmacro %}
