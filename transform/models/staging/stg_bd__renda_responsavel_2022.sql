select
    try_cast(cd_mun as integer) as id_municipio,
    try_cast(v06004 as double) as renda_media_responsavel_2022
from {{ source('bd', 'renda_responsavel_2022') }}
