select
    try_cast(ano as integer) as ano,
    try_cast(id_municipio as integer) as id_municipio,
    try_cast(populacao as bigint) as populacao
from ({{ select_one_row_per_key('bd', 'populacao', ['to_integer(ano)', 'to_integer(id_municipio)']) }})
