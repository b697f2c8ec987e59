-- Add the coordinates of each municipality's seat, and an empty income column.
with municipalities as (select * from ${stored_municipalities})

select
    municipalities.*,
    coalesce(latitude_sede::double, latitude) as latitude_sede,
    coalesce(longitude_sede::double, longitude) as longitude_sede,
    null::double as renda_media_responsavel_2022
from municipalities
left join ${seats} on sk_municipio = id_municipio::integer
