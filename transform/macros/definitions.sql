{% macro define_business_macros() %}
-- The business definitions that the models and the queries share. Python executes this file without its first and
-- last lines, so everything between them must be plain DuckDB SQL. `as_of` is the reference date.

-- Makes a comparison of names insensitive to case, accents and punctuation.
create or replace macro normalize_municipality_name(name) as
    regexp_replace(upper(strip_accents(name)), '[^A-Z0-9]+', '', 'g');

-- Few values need trimming or padding, and this check is much cheaper than either operation.
create or replace macro has_outer_space(text) as prefix(text, ' ') or suffix(text, ' ');

create or replace macro trim_to_null(text) as
    case when has_outer_space(text) or text = '' then nullif(trim(text, ' '), '') else text end;

create or replace macro pad_code(code, width) as
    case
        when strlen(code) >= width and not has_outer_space(code) then code
        else lpad(trim_to_null(code), greatest(width, length(trim_to_null(code)))::integer, '0')
    end;

-- NULL for a placeholder with no letter or digit, such as asterisks. The first branch skips the regex for most names.
create or replace macro trade_name(text) as
    case when text >= 'A' and text < '[' then text when regexp_matches(text, '[\pL\pN]') then text end;

-- The name that the supplier mart and every query show. bh_empresas.nome keeps the reference query's definition.
create or replace macro display_name(nome_fantasia, razao_social) as coalesce(trade_name(nome_fantasia), razao_social);

-- Splits a comma-separated list of secondary CNAEs. Duplicates are kept, and a blank code is NULL.
create or replace macro secondary_cnaes(cnaes_secundarios) as
    list_transform(string_split(cnaes_secundarios, ','), lambda code: pad_code(code, 7));

create or replace macro calendar_start() as date '1900-01-01';

create or replace macro calendar_end(as_of) as make_date(year(as_of) + 1, 12, 31);

create or replace macro is_in_calendar(day, as_of) as day between calendar_start() and calendar_end(as_of);

create or replace macro to_date_key(day, as_of) as
    case
        when is_in_calendar(day, as_of) then (year(day) * 10000 + month(day) * 100 + day(day))::integer
        when day is null then -1
        else -2
    end;

-- The reference query's age: negative for a start after `as_of`. Adding 0 turns -0.0 into 0.0.
create or replace macro signed_age(start_day, is_active, as_of) as
    case when is_active then round((as_of - start_day) / 365.25, 1) + 0 end;

-- The age in query results: NULL for an establishment that had not started by `as_of`.
create or replace macro age_in_years(start_day, is_active, as_of) as
    signed_age(start_day, is_active and signed_age(start_day, true, as_of) >= 0, as_of);

-- The registry's `idade_anos`, which is also NULL for a start outside the calendar.
create or replace macro registry_age(start_day, is_active, as_of) as
    case when is_in_calendar(start_day, as_of) then age_in_years(start_day, is_active, as_of) end;

-- Densities. Each is NULL if its divisor is zero or NULL.
create or replace macro per_10k_residents(establishment_count, population) as
    establishment_count * 10000 / nullif(population, 0);

create or replace macro per_1k_households(establishment_count, household_count) as
    establishment_count * 1000 / nullif(household_count, 0);

-- The value of `nome_regiao_metropolitana` for a municipality that belongs to no metro region.
create or replace macro outside_metro_regions() as 'NÃO PERTENCE';

-- The arguments count active establishments. `metro_count` may be NULL outside a metro region.
create or replace macro is_market_gap(local_count, neighbor_count, metro_count) as
    local_count = 0 and neighbor_count + coalesce(metro_count, 0) > 0;

-- Survival. In a common year, the anniversary of 29 February is the 28th.
create or replace macro anniversary(start_day, years) as (start_day + to_years(years))::date;

create or replace macro is_eligible(start_day, years, as_of) as
    (anniversary(start_day, years) <= case when is_in_calendar(start_day, as_of) then as_of end) is true;

-- True if the establishment is eligible, and is active or has a `status_day` on or after the anniversary.
create or replace macro has_survived(start_day, status_day, is_active, years, as_of) as
    (anniversary(start_day, years) <= case
        when not is_in_calendar(start_day, as_of) then null
        when is_active then as_of
        when is_in_calendar(status_day, as_of) then least(status_day, as_of)
    end) is true;

-- RFB sets INAPTA, or closes ex officio, years after trading stops, so that status date overstates the lifetime.
create or replace macro has_uncertain_end(status, eh_baixa_de_oficio) as status = 4 or eh_baixa_de_oficio;

-- An aggregate over the results of the three macros above.
create or replace macro count_survival(eligible, survived, uncertain_end) as struct_pack(
    elegiveis := count(nullif(eligible, false)),
    sobreviventes := count(nullif(survived, false)),
    incertos := count(nullif(survived and uncertain_end, false))
);

create or replace macro survival_rate(survivor_count, eligible_count) as survivor_count / nullif(eligible_count, 0);

-- The cohort of the market queries.
create or replace macro is_in_survival_cohort(start_day, as_of) as start_day >= (as_of - interval 10 year)::date;

-- The fields of a Survival. Below 30 eligible establishments, one closing moves a rate by over three percentage points.
create or replace macro build_survival(years, eligible_count, survivor_count, uncertain_count) as struct_pack(
    anos := years, elegiveis := eligible_count, sobreviventes := survivor_count, incertos := uncertain_count,
    taxa_minima := survival_rate(survivor_count - uncertain_count, eligible_count),
    taxa_maxima := survival_rate(survivor_count, eligible_count),
    amostra_pequena := eligible_count < 30
);

-- An aggregate over results of count_survival.
create or replace macro summarize_survival(years, counts) as build_survival(
    years, coalesce(sum(counts['elegiveis']), 0), coalesce(sum(counts['sobreviventes']), 0),
    coalesce(sum(counts['incertos']), 0)
);

-- Openings and closings. Status 8 is BAIXADA.
create or replace macro is_closed(status) as status = 8;

create or replace macro recent_period_start(as_of) as (as_of - interval 24 month)::date;

create or replace macro is_recent(day, as_of) as day between recent_period_start(as_of) and as_of;

create or replace macro is_recent_closing(status, status_day, as_of) as
    is_closed(status) and is_recent(status_day, as_of);

-- Each returns the year of the event, or NULL if there was no event or its date is outside the calendar.
create or replace macro event_year(day, as_of) as case when is_in_calendar(day, as_of) then year(day)::integer end;

create or replace macro opening_year(start_day, as_of) as event_year(start_day, as_of);

create or replace macro closing_year(status, status_day, as_of) as
    case when is_closed(status) then event_year(status_day, as_of) end;

create or replace macro other_inactivation_year(status, status_day, as_of) as
    case when status not in (2, 8) then event_year(status_day, as_of) end;

-- Haversine, on a sphere with the Earth's mean radius. NULL if any coordinate is NULL.
create or replace macro distance_km(latitude_a, longitude_a, latitude_b, longitude_b) as
    case when latitude_a + longitude_a + latitude_b + longitude_b is not null then
        round(2 * 6371.0088 * asin(least(1, sqrt(
            sin(radians(latitude_b - latitude_a) / 2) ^ 2
            + cos(radians(latitude_a)) * cos(radians(latitude_b)) * sin(radians(longitude_b - longitude_a) / 2) ^ 2
        ))), 2)
    end;

-- Suppliers. Returns the main CNAE if it is in `supplier_cnaes`, else the lowest secondary CNAE that is, else NULL.
create or replace macro supplied_cnae(cnae_principal, cnaes_secundarios, supplier_cnaes) as
    case
        when list_contains(supplier_cnaes, cnae_principal) then cnae_principal
        else list_min(list_intersect(secondary_cnaes(cnaes_secundarios), supplier_cnaes))
    end;

create or replace macro supplied_via(cnae_principal, supplier_cnaes) as
    case when list_contains(supplier_cnaes, cnae_principal) then 'principal' else 'secundario' end;
{% endmacro %}
