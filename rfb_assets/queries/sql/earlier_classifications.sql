-- For each establishment that has changed its municipality or main activity: both as they were at its opening, and at
-- its last closing. A struct is NULL if there was no change after that event.
with moves as (
    select
        cnpj_completo,
        mes_referencia,
        { 'municipio': sk_municipio_anterior, 'cnae': sk_cnae_anterior } as earlier
    from ${feed}
    where tipo in ('municipio', 'cnae_principal')
),

closings as (
    select
        cnpj_completo,
        max(mes_referencia) as closing_month
    from ${feed}
    where tipo = 'baixa' and cnpj_completo in (select cnpj_completo from moves)
    group by cnpj_completo
)

select
    cnpj_completo,
    arg_min(earlier, mes_referencia) as at_opening,
    arg_min(earlier, mes_referencia) filter (mes_referencia > coalesce(closing_month, '')) as at_closing
from moves
left join closings using (cnpj_completo)
group by cnpj_completo
