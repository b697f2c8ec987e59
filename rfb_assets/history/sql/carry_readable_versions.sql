-- The last readable version of each record that the later month rejected, whole or in part.
create table carried_after as
with later as not materialized (
    select * exclude (lado) from published
    where lado = 'novo'
),

-- Few rows lack a part, so they are selected before any join.
incomplete as (
    select * from later
    where lacks_company(later) or lacks_simples(later) or lacks_head_office(later)
),

-- The published row of these is the same in both months, and still lacks a part.
unchanged as (
    select * from carried_before
    where entidade_rejeitada is null and cnpj_completo not in (select published.cnpj_completo from published)
),

earlier as (
    select * from carried_before
    anti join unchanged using (cnpj_completo)
    union all by name
    select * exclude (lado) from published
    anti join carried_before using (cnpj_completo)
    where
        lado = 'anterior' and cnpj_raiz in (
            select incomplete.cnpj_raiz from incomplete
            union all
            select rejected_after.cnpj_raiz from rejected_after
        )
),

completed as (
    select
        b.* replace (
            ${carried_values},
            if(lacks_head_office(b), replace_head_office_status(b, a), b.alerta) as alerta
        ),
        null::varchar as entidade_rejeitada
    from incomplete as b
    inner join earlier as a on b.cnpj_completo = a.cnpj_completo
    where
        (lacks_company(b) and not lacks_company(a))
        or (lacks_simples(b) and not lacks_simples(a))
        or (lacks_head_office(b) and get_head_office_status(a) is not null)
)

select * from unchanged
union all by name
select * replace ('estabelecimentos' as entidade_rejeitada) from earlier
anti join later using (cnpj_completo)
where is_rejected(cnpj_completo, 'rejected_after')
union all by name
select
    * replace (
        if(is_public_row(completed), tipo_logradouro, null) as tipo_logradouro,
        if(is_public_row(completed), logradouro, null) as logradouro,
        if(is_public_row(completed), numero, null) as numero,
        if(is_public_row(completed), complemento, null) as complemento,
        mask_district(bairro, is_public_row(completed)) as bairro
    )
from completed;
