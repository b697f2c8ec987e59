create table versions as
with carried as (
    select
        *,
        'anterior' as lado
    from carried_before
    union all by name
    select
        *,
        'novo' as lado
    from carried_after
),

rejected as (
    select
        *,
        'anterior' as lado
    from rejected_before
    union all
    select
        *,
        'novo' as lado
    from rejected_after
)

select
    *,
    'publicado' as registro,
    not exists (
        select 1 from carried
        where carried.cnpj_completo = published.cnpj_completo and carried.lado = published.lado
    ) as comparado
from published
union all by name
select
    *,
    'ultimo_legivel' as registro,
    true as comparado
from carried
union all by name
select
    lado,
    cnpj_raiz,
    entidade as entidade_rejeitada,
    cnpj_ordem as ordem_rejeitada,
    'rejeitado' as registro,
    false as comparado
from rejected;
