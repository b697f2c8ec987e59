{#
    DuckDB macros that parse raw text. Each returns NULL for text that it cannot parse.
    Dates and numbers are parsed without CASE, so that DuckDB evaluates each value of a Parquet dictionary only once.
#}
{% macro define_cleaning_macros() %}

create or replace macro normalize_cnpj_part(text, width) as upper(pad_code(text, width));

create or replace macro build_cnpj(root, branch, check_digits) as
    upper(pad_code(root, 8) || pad_code(branch, 4) || pad_code(check_digits, 2));

create or replace macro fits_width(text, width) as
    case when strlen(text) = width and not prefix(text, ' ') then true else (length(trim_to_null(text)) <= width) is true end;

{# Text of nine or more characters is not a code and may be PII, such as a phone number, so it is masked. #}
create or replace macro to_code(text, width) as
    case when strlen(text) > greatest(width, 2) and regexp_matches(text, '\S.{7,}\S|@') then '***' else pad_code(text, width) end;

create or replace macro parse_lookup_code(text, width) as nullif(regexp_extract(pad_code(text, width), '^\d{' || width || '}$'), '');

{# A plain cast would also accept '1e1' and round '1.5'. #}
create or replace macro to_integer(text) as try_cast(regexp_extract(text, '^ *(\d+) *$', 1) as integer);

{# A plain strptime would also accept '2021221', and the year 0. #}
create or replace macro to_date(text) as
    try_strptime(regexp_extract(text, '^ *(?:0000\d{4}|(\d{8})) *$', 1), '%Y%m%d')::date;

{# A plain cast would accept '1.000' and '1e5'. Sums of 13 digits cannot overflow; 10 without a comma may be a phone. #}
create or replace macro to_money(text) as
    try_cast(replace(regexp_extract(text, '^ *(\d{1,9}|\d{1,13},\d\d?) *$', 1), ',', '.') as decimal(18, 2));

create or replace macro to_flag(text) as case trim_to_null(text) when 'S' then true when 'N' then false end;

create or replace macro to_cep(text) as
    case when regexp_full_match(text, ' *\d{7,8} *') then pad_code(text, 8) end;

create or replace macro get_unknown_label() as 'NÃO INFORMADO';

{# Ages have one decimal. Summing them as decimals gives the same total in any order. #}
create or replace macro sum_ages(age) as sum(age::decimal(9, 1))::double;
{% endmacro %}
