select
    try_cast(id_municipio as integer) as id_municipio,
    try_cast(populacao as bigint) as populacao,
    try_cast(domicilios as bigint) as domicilios,
    try_cast(area as double) as area_km2,
    try_cast(taxa_alfabetizacao as double) as taxa_alfabetizacao,
    try_cast(idade_mediana as double) as idade_mediana,
    try_cast(indice_envelhecimento as double) as indice_envelhecimento,
    try_cast(razao_sexo as double) as razao_sexo
from ({{ select_one_row_per_key('bd', 'censo_2022_municipio', ['to_integer(id_municipio)']) }})
