select candidate.sk_municipio
from dim_municipio as candidate
cross join (select * from dim_municipio where sk_municipio = $center_key) as center
where
    (
        distance_km(center.latitude_sede, center.longitude_sede, candidate.latitude_sede, candidate.longitude_sede)
        <= $radius_km
        or candidate.sk_municipio = center.sk_municipio
    )
    and ${state_condition}
    and ${municipality_condition}
