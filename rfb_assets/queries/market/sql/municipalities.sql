-- Every municipality with the fields of a Municipality, and its distance from the center, if there is one.
select
    municipality.* exclude (latitude, longitude),
    municipality.sk_municipio as id_municipio,
    municipality.nome_municipio as municipio,
    municipality.sigla_uf as uf,
    municipality.latitude_sede as latitude,
    municipality.longitude_sede as longitude,
    municipality.renda_media_responsavel_2022 as renda,
    municipality.pib / nullif(municipality.populacao, 0) as pib_per_capita,
    distance_km(
        center.latitude_sede, center.longitude_sede, municipality.latitude_sede, municipality.longitude_sede
    ) as distancia_km
from dim_municipio as municipality
left join dim_municipio as center on center.sk_municipio = $center_id
where municipality.sk_municipio > 0
