-- The rows of the lists that were fetched, and the previous rows of the other lists.
with first_seen as (
    select
        cadastro,
        codigo,
        cnpj_completo,
        min(detectada_em) as detectada_em
    from previous
    group by all
),

merged as (
    select
        fetched.*,
        -- The rows of a list's first load are not new, so they have no detection time.
        case
            when first_seen.cadastro is not null then first_seen.detectada_em
            when fetched.cadastro in (select previous.cadastro from previous) then ${now}::timestamp
        end as detectada_em
    from fetched
    left join first_seen
        on
            fetched.cadastro = first_seen.cadastro
            and fetched.cnpj_completo = first_seen.cnpj_completo
            and fetched.codigo is not distinct from first_seen.codigo
    union all by name
    select previous.* from previous
    where previous.cadastro not in (select fetched.cadastro from fetched)
)

select * from merged
order by cnpj_completo, cadastro, codigo
