select
    try_cast(id_municipio as integer) as id_municipio,
    -- A code that two municipalities share is ambiguous, so both get NULL.
    if(count(*) over (partition by pad_code(id_municipio_rf, 4)) = 1, pad_code(id_municipio_rf, 4), null) as codigo_rfb,
    trim_to_null(nome) as nome_municipio,
    trim_to_null(sigla_uf) as sigla_uf,
    trim_to_null(nome_uf) as nome_uf,
    trim_to_null(nome_regiao) as nome_regiao,
    trim_to_null(id_mesorregiao) as id_mesorregiao,
    trim_to_null(nome_mesorregiao) as nome_mesorregiao,
    trim_to_null(id_microrregiao) as id_microrregiao,
    trim_to_null(nome_microrregiao) as nome_microrregiao,
    trim_to_null(id_regiao_intermediaria) as id_regiao_intermediaria,
    trim_to_null(nome_regiao_intermediaria) as nome_regiao_intermediaria,
    trim_to_null(id_regiao_imediata) as id_regiao_imediata,
    trim_to_null(nome_regiao_imediata) as nome_regiao_imediata,
    -- POINT(longitude latitude)
    try_cast(regexp_extract(centroide, '(\S+)\s*\)', 1) as double) as latitude,
    try_cast(regexp_extract(centroide, '\(\s*(\S+)', 1) as double) as longitude
from ({{ select_one_row_per_key('bd', 'municipio', ['to_integer(id_municipio)']) }})
