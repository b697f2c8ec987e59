{# DuckDB macros for the audit models. #}
{% macro define_audit_macros() %}

{# Returns `sample_value` as text for a row that fails a check, and NULL for a row that passes it. #}
create or replace macro flag_failure(is_failure, sample_value) as
    case when is_failure then coalesce(sample_value::varchar, 'NULL') end;

create or replace macro is_unparsable(text, parsed_value) as parsed_value is null and trim_to_null(text) is not null;

create or replace macro is_unparsable_date(text) as
    text <> '00000000' and to_date(text) is null and not regexp_full_match(text, ' *0* *');

{# Nearly every CNPJ is numeric, and integer division is faster than taking substrings. #}
create or replace macro to_cnpj_number(cnpj) as case when regexp_full_match(cnpj, '\d{14}') then cnpj::bigint end;

create or replace macro is_valid_numeric_cnpj(cnpj) as {{ has_valid_check_digits('(cnpj // 1{zeros} % 10)') }};

create or replace macro is_valid_text_cnpj(cnpj) as
    regexp_full_match(cnpj, '[0-9A-Z]{12}\d\d') and {{ has_valid_check_digits('(ascii(cnpj[{index}]) - 48)') }};
{% endmacro %}


{# `value_sql` is the value of the character at {index}. {zeros} has one 0 for each character to its right. #}
{% macro has_valid_check_digits(value_sql) %}
    {% set values = [] %}
    {% for index in range(1, 15) %}
        {% do values.append(value_sql.format(index=index, zeros='0' * (14 - index))) %}
    {% endfor %}
    {# The two differences are added, since DuckDB shares subexpressions within arithmetic but not across an AND. #}
    {% for weights in ['543298765432', '6543298765432'] %}
        abs(
            ({% for weight in weights %}{{ weight }} * {{ values[loop.index0] }}{{ ' + ' if not loop.last }}{% endfor %})
            * 10 % 11 % 10 - {{ values[weights | length] }}
        ) {{ '= 0' if loop.last else '+' }}
    {% endfor %}
{% endmacro %}


{#
    Evaluates all the checks of a table in one scan. `failures` has the row's `chave` and one flag_failure() per check.
    Returns one row per check, even one that passes. `linhas` is the row count of `population`, for relative thresholds.
#}
{% macro count_failures(failures, population=none) %}
    select
        regra,
        count(valor) as falhas,
        ({{ 'select count(*) from ' ~ population if population else 'null' }})::bigint as linhas,
        min({'chave': chave, 'valor': valor}, {{ get_sample_size() }}) filter (valor is not null) as amostra
    from (
        select * exclude (first_failure)
        from (select *, coalesce(*columns(* exclude (chave))) as first_failure from {{ failures }})
        where first_failure is not null
        union all by name
        select null as chave
    ) unpivot include nulls (valor for regra in (columns(* exclude (chave))))
    group by regra
{% endmacro %}


{# Returns the rows whose `key` is duplicated or has a NULL, as failures of `check_name`.
   `key` starts with cnpj_completo. #}
{% macro select_key_failures(relation, check_name, key='cnpj_completo') %}
    select cnpj_completo as chave, 'repeated' as {{ check_name }}
    from ({{ select_duplicate_rows(relation, key, key_number='get_cnpj_number(cnpj_completo)' if key == 'cnpj_completo') }})
    where ({{ key.split(', ') | join(' is not null and ') }} is not null)
    union all
    select cnpj_completo as chave, 'incomplete' as {{ check_name }}
    from {{ relation }}
    where {{ key.split(', ') | join(' is null or ') }} is null
{% endmacro %}


{# True if `column` is NULL or absent from the `key` column of `dimension`. #}
{% macro is_orphan(column, dimension, key=none) %}
    ({{ column }} in (select member.{{ key or column }} from {{ ref(dimension) }} as member)) is not true
{% endmacro %}


{# True if `code` is not NULL and absent from RFB's table `lookup`. #}
{% macro is_unknown_code(code, lookup) %}
    {{ code }} not in (select lookup.codigo from {{ ref('stg_rfb__' ~ lookup) }} as lookup where lookup.codigo is not null)
{% endmacro %}


{# True if `text` is not blank and its number is absent from `seed`. #}
{% macro is_outside_domain(text, seed) %}
    trim_to_null({{ text }}) is not null
    and (to_integer({{ text }}) in (select domain.codigo::integer from {{ ref(seed) }} as domain)) is not true
{% endmacro %}


{% macro get_sample_size() %}
    {{ return(20) }}
{% endmacro %}
