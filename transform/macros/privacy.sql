{% macro define_privacy_macros() %}
-- PII masking. Python runs this file without its first and last lines, so it is plain SQL.

-- The nature's key is -1 when RFB's list lacks it, and NULL when the company's row is missing.
create or replace macro is_legal_entity(sk_natureza_juridica) as
    (sk_natureza_juridica // 1000 in (1, 2, 3, 5) and sk_natureza_juridica <> 2135) is true;

-- The street counts as a home address unless the owner is known to be a legal entity, and known not to be a MEI.
create or replace macro is_street_public(sk_natureza_juridica, opcao_mei, dat_opcao_mei, dat_exclusao_mei) as
    is_legal_entity(sk_natureza_juridica) and opcao_mei is false
    and (dat_opcao_mei is null or dat_exclusao_mei is not null);

-- RFB's other street types, such as VILA, JARDIM and QUADRA, start the names of ordinary bairros.
create or replace macro starts_with_street_type(text) as regexp_matches(
    text,
    '(?i)^(?:r|rua|av|avda|avn|avenida|tv|trav|travessa|al|alameda|est|estr|estrada|rod|rodovia|p[cç]a?|pra[cç]a|beco'
    '|viela|servid[aã]o|ladeira)(?:[ .:,]|$)'
);

create or replace macro mask_district(bairro, is_street_visible) as
    case when is_street_visible or not starts_with_street_type(bairro) then bairro end;

-- In a person's name, these patterns are a CPF without its leading zeros or its check digits. A root has eight digits.
create or replace macro mask_partial_cpfs(text) as regexp_replace(
    text, '(^|\D)(?:\d{9,11}|\d{3}\.\d{3}\.\d{3}|\d{1,3}\.?\d{3}\.?\d{3}-\d\d)(\D|$)', '\1***.***.***-**\2', 'g'
);

-- `name` is a result of masked(). A match consumes the next character, so a second call masks an adjacent number.
create or replace macro mask_person_name(name, sk_natureza_juridica) as
    case
        when not is_legal_entity(sk_natureza_juridica) and regexp_matches(name, '\d\d\d(?:\d{6}|\.\d{3}\.\d|-\d\d)')
            then mask_partial_cpfs(mask_partial_cpfs(name))
        else name
    end;

-- In `pattern`, ~ matches a separator between two digits of one number: any punctuation, but not a mask.
create or replace macro expand_separators(pattern) as replace(pattern, '~', '(?:[^0-9A-Za-zÀ-ÿ*]*|\*)');

-- Commas separate the items of a list, and never the digits of a phone.
create or replace macro expand_phone_separators(pattern) as replace(pattern, '~', '(?:[^0-9A-Za-zÀ-ÿ*,]*|\*)');

create or replace macro may_contain_pii(text) as regexp_matches(text, expand_separators(
    '\d(?:~\d){8}|@|(?i:arroba|[(\[]at[)\]]|(?:cpf|fones?|[tc]el|celular|whats|zap|app|fax|contato)~\d)'
));

create or replace macro mask_11_digit_numbers(text) as regexp_replace(text, '(^|\D)\d{11}(\D|$)', '\1***.***.***-**\2', 'g');

-- These two formats are masked as a CPF regardless of their check digits.
create or replace macro mask_plain_cpfs(text) as
    mask_11_digit_numbers(mask_11_digit_numbers(regexp_replace(trim(text, ' '), '\d{3}\.\d{3}\.\d{3}-\d{2}', '***.***.***-**', 'g')));

-- Returns each number that matches `pattern`, with its index. Unlike a regex search, it finds overlapping matches.
create or replace macro find_numbers(text, pattern) as [
    candidate for candidate in [
        {'start_index': start_index, 'number': regexp_extract(substr(' ' || text, start_index, 200), expand_separators('^\D(' || pattern || ')(?:\D|$)'), 1)}
        for start_index in range(1, length(text) + 1)
    ] if candidate.number <> ''
];

create or replace macro replace_all(text, numbers, mask) as
    list_reduce(list_prepend(text, numbers), lambda result, number: replace(result, number, mask));

create or replace macro is_valid_cpf(digits) as list_bool_and([
    list_sum([(ascii(digits[n]) - 48) * (size + 2 - n) for n in range(1, size + 1)]) * 10 % 11 % 10
    = ascii(digits[size + 1]) - 48
    for size in [9, 10]
]);

-- A CNPJ that starts with zeros may end in a valid CPF by chance.
create or replace macro is_cnpj_number(number) as
    regexp_matches(number, '\d\.\d{3}/\d{4}') or (regexp_full_match(number, '\d{14}') and list_bool_and([
        list_sum([(ascii(number[n]) - 48) * ((size - n) % 8 + 2) for n in range(1, size + 1)]) * 10 % 11 % 10
        = ascii(number[size + 1]) - 48
        for size in [12, 13]
    ]));

create or replace macro apply_mask_step(text, step) as case step
    -- A domain must contain a dot or be a known provider, so that CASA@MODA and an @handle are not masked.
    when 'e-mail' then regexp_replace(
        text,
        '(?i)[\wÀ-ÿ.+*@-]+(?:@[\w-]+(?:\.[\w-]+)+'
        '|@(?:uol|bol|terra|ig|oi|live|msn|aol|globo(?:mail)?|ymail|zipmail|r7|proton(?:mail)?)\b| *(?:@|[(\[]at[)\]]|\barroba\b) *'
        '(?:[\w.-]+ *[.,] *(?:com|net|org|gov|edu)\b|g-?mail|hotmail|outlook|yahoo|icloud)(?:[.,]\w+)*)',
        '***@***', 'g'
    )
    -- A mobile's number after its area code, or any number after an area code in brackets.
    when 'phone' then regexp_replace(text, expand_phone_separators(
        '(?i)(^|\D)(?:\+?55~)?(?:\( *0?(?:xx)?[1-9]{2} *\)(?:~\d){8,9}'
        '|0?(?:xx)?[1-9]{2}~9~(?:\d{4}~\d\d~\d\d|\d\d[ .-]\d{3}[ .-]\d{3}))(\D|$)'
    ), '\1(**) *****-****\2', 'g')
    when 'prefixed phone' then regexp_replace(
        text, expand_separators('(?i)(\b(?:(?:tele)?fones?|[tc]el|celular|whats(?:app)?|zap|fax|contato)~)\d(?:~\d){7,12}(\D|$)'),
        '\1(**) *****-****\2', 'g'
    )
    -- With other punctuation or leading zeros, 11 digits are a CPF if the check digits are valid. With commas they
    -- are a list, unless they are grouped as a CPF is.
    when 'valid CPF' then replace_all(text, [
        candidate.number for candidate in find_numbers(text, '0*\d(?:~\d){10}')
        if is_valid_cpf(right(regexp_replace(candidate.number, '\D', '', 'g'), 11)) and not is_cnpj_number(candidate.number)
        and (not contains(candidate.number, ',') or regexp_full_match(candidate.number, expand_separators('0*\d{3}~\d{3}~\d{3}~\d\d')))
    ], '***.***.***-**')
    when 'prefixed CPF' then regexp_replace(text, expand_separators('(?i)(\bcpf~)\d(?:~\d){8,10}(\D|$)'), '\1***.***.***-**\2', 'g')
    -- A mobile's number with no area code. Rio Grande do Sul's CEPs start with 9 too.
    when 'mobile' then replace_all(text, [
        candidate.number for candidate in find_numbers(text, '9[ .-]?\d{4}(?:[ .]| ?- ?)?\d{4}')
        if not regexp_matches(left(text, candidate.start_index - 1), '(?i)\bcep\W*$')
    ], '(**) *****-****')
    -- Ten digits in a landline format, unless they end in a pair of years or follow a word such as LOTE.
    when 'landline' then replace_all(text, [
        candidate.number for candidate in find_numbers(text, expand_phone_separators('(?:\+?55~)?0?[1-9]{2}~[2-9]\d{3}~\d\d~\d\d'))
        if not regexp_matches(candidate.number, '\D(19|20)\d\d\D+(19|20)\d\d$')
        and not regexp_matches(left(text, candidate.start_index - 1), '(?i)\b(lotes?|lt|quadra|qd|gleba|km|br|matr[ií]cula|incra)\W*$')
        -- A floor and its rooms, such as ANDAR 12 2201 2202.
        and not regexp_matches(left(text, candidate.start_index - 1 + length(candidate.number)), '(?i)\bandar\W*\d\d \d{4}[ /]\d{4}$')
    ], '(**) *****-****')
end;

-- Returns `text` trimmed, with every CPF, phone and e-mail masked. Nearly all text takes a fast path. A match consumes
-- the next character and can hide an adjacent match, so the steps run twice, which makes the macro idempotent.
create or replace macro masked(text) as
    case
        when text is null or strlen(text) < 9 and not contains(text, '@') then trim_to_null(text)
        when not may_contain_pii(text) then trim_to_null(text)
        when regexp_full_match(text, '[A-Z][A-Z ]*\d{11}') and not contains(text, 'ARROBA')
            then left(text, -11) || '***.***.***-**'
        when not may_contain_pii(mask_plain_cpfs(text)) then mask_plain_cpfs(text)
        else list_reduce(
            repeat(['e-mail', 'phone', 'phone', 'prefixed phone', 'valid CPF', 'prefixed CPF', 'mobile', 'landline'], 2),
            lambda result, step: apply_mask_step(result, step), mask_plain_cpfs(text)
        )
    end;

create or replace macro mask_cnae_list(text) as
    case when strlen(text) = 7 or regexp_full_match(text, '\d{7}(?:,\d{7})*') then trim_to_null(text) else masked(text) end;
{% endmacro %}
