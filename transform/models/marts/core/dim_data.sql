with days as (
    select unnest(generate_series(calendar_start(), calendar_end({{ reference_date() }}), interval 1 day))::date as data
),

calendar as (
    select
        to_date_key(data, {{ reference_date() }}) as sk_data,
        data,
        year(data)::integer as ano,
        if(month(data) <= 6, 1, 2) as semestre,
        quarter(data)::integer as trimestre,
        month(data)::integer as mes,
        [
            'Janeiro', 'Fevereiro', 'Março', 'Abril', 'Maio', 'Junho',
            'Julho', 'Agosto', 'Setembro', 'Outubro', 'Novembro', 'Dezembro'
        ][month(data)] as nome_mes,
        strftime(data, '%Y-%m') as ano_mes,
        day(data)::integer as dia,
        isodow(data)::integer as dia_semana_numero,
        [
            'Segunda-feira', 'Terça-feira', 'Quarta-feira', 'Quinta-feira', 'Sexta-feira', 'Sábado', 'Domingo'
        ][isodow(data)] as dia_semana
    from days
),

-- Dated just before the calendar, because Power BI rejects a date table with a gap or a NULL.
special_members as (
    select
        sk_data,
        calendar_start() + sk_data as data,
        rotulo as nome_mes,
        rotulo as ano_mes,
        rotulo as dia_semana
    from (values (-1, get_unknown_label()), (-2, 'DATA INVÁLIDA')) as members (sk_data, rotulo)
)

select * from calendar
union all by name
select * from special_members
