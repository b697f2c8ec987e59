-- Survival in the municipality and in its state: of all establishments, and by whether they opened as MEI.
with events as (
    select
        'municipio' as event_area,
        *
    from ${events_table}
    union all by name
    select
        'uf' as event_area,
        *
    from (${state_events})
)

select
    area,
    mei,
    [
        summarize_survival(1, survival_counts_1),
        summarize_survival(3, survival_counts_3),
        summarize_survival(5, survival_counts_5)
    ] as horizontes
from (values ('municipio'), ('uf')) as areas (area)
cross join (values (null), (false), (true)) as mei_options (mei)
left join events on areas.area = events.event_area and (mei_options.mei is null or mei_options.mei = opened_as_mei)
group by area, mei
order by area, mei nulls first
