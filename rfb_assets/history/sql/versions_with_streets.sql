-- The join is on a grouped key, so that DuckDB drops it from a query that reads no street and no bairro.
with public_keys as (
    select cnpj_completo
    from ${stored_rows}
    where registro = 'publicado'
    group by cnpj_completo
    having arg_max(
        is_street_public(sk_natureza_juridica, opcao_mei, dat_opcao_mei, dat_exclusao_mei),
        2 * step + if(is_near, 0, 1)
    )
),

street_rows as (
    select
        cnpj_completo,
        step,
        lado,
        registro,
        bairro,
        null::varchar as tipo_logradouro,
        null::varchar as logradouro,
        null::varchar as numero,
        null::varchar as complemento
    from ${stored_rows}
    where false
    union all by name
    select * from ${streets}
),

streets as (
    select
        cnpj_completo,
        step,
        lado,
        registro,
        any_value(bairro) as street_district,
        any_value(tipo_logradouro) as tipo_logradouro,
        any_value(logradouro) as logradouro,
        any_value(numero) as numero,
        any_value(complemento) as complemento
    from street_rows
    where not ${hides_streets} or cnpj_completo in (select public_keys.cnpj_completo from public_keys)
    group by cnpj_completo, step, lado, registro
)

select * exclude (street_district) replace (coalesce(street_district, bairro) as bairro)
from ${stored_rows}
left join streets using (cnpj_completo, step, lado, registro)
