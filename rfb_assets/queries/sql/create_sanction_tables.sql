-- A sanction is in force from its start date to its end date inclusive. A missing date is no limit.
create view sanctions as
select
    *,
    concat_ws(' ', tipo, '(' || cadastro || ')') as label,
    coalesce(dat_inicio <= ${today}, true) and coalesce(dat_fim >= ${today}, true) as vigente
from listed_sanctions;

-- One row for each sanctioned root.
create table sanctioned_roots as
select
    cnpj_raiz as sanctioned_root,
    'SANÇÃO VIGENTE: ' || string_agg(distinct label, ', ' order by label) filter (where vigente) as sanction_alert
from sanctions
group by cnpj_raiz;

-- The sanction comes first, so that it is not read as a part of the head office's alert.
create macro join_alerts(sanction_alert, registry_alert) as
coalesce(sanction_alert || '; ' || registry_alert, sanction_alert, registry_alert)
