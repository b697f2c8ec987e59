-- One row for each entry of a list, with its outcome. The Nth entry that was found has the Nth establishment.
with parsed as (
    select
        from_json(
            $outcomes_json,
            '[{"resultado": "varchar", "pontuacao": "double", "observacao": "varchar", "candidates": ["varchar"]}]'
        ) as outcome_list
),

outcomes as (
    select
        generate_subscripts(outcome_list, 1) - 1 as position,  -- noqa: RF04
        unnest(outcome_list, max_depth := 2)  -- noqa: AL03
    from parsed
),

numbered_outcomes as (
    select
        *,
        if(resultado = $found_status, row_number() over (partition by resultado order by position), null) as ordem
    from outcomes
)

select *
from ${entries}
inner join numbered_outcomes using (position)
left join ${establishments} as establishments using (ordem)  -- noqa: AL05
