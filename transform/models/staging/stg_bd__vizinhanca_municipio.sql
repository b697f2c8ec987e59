select
    try_cast(ano as integer) as ano,
    try_cast(id_municipio_1 as integer) as id_municipio_1,
    try_cast(id_municipio_2 as integer) as id_municipio_2
from {{ source('bd', 'vizinhanca_municipio') }}
