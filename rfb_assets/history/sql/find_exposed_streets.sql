-- The address changes that have more than a CEP, where a later month made the street private. A record with an
-- unreadable owner hides its street too, but says nothing about the owner.
create table exposed_streets as
with address_changes as (
    select
        cnpj_completo,
        mes_referencia,
        feed_index
    from ${changes}
    where tipo = 'endereco' and contains(concat(valor_anterior, valor_novo), ',')
),

compared as (
    select
        cnpj_completo,
        mes_referencia,
        lado,
        is_street_public(sk_natureza_juridica, opcao_mei, dat_opcao_mei, dat_exclusao_mei) as is_public
    from ${versions}
    where comparado and cnpj_completo in (select address_changes.cnpj_completo from address_changes)
),

hidden as (
    select
        cnpj_completo,
        mes_referencia
    from compared
    group by cnpj_completo, mes_referencia
    having bool_or(lado = 'novo' and not is_public) and not bool_or(lado = 'anterior' and not is_public)
    union all
    -- A feed that has no row versions still shows a change of owner.
    select
        cnpj_completo,
        mes_referencia
    from ${changes}
    where
        is_visible and (
            (tipo = 'mei' and valor_novo = 'S')
            or (tipo = 'natureza_juridica' and not is_legal_entity(try_cast(valor_novo as integer)))
        )
)

select address_changes.*
from address_changes
semi join hidden
    on address_changes.cnpj_completo = hidden.cnpj_completo and address_changes.mes_referencia < hidden.mes_referencia
