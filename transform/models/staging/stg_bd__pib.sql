select
    try_cast(ano as integer) as ano,
    try_cast(id_municipio as integer) as id_municipio,
    try_cast(pib as double) as pib,
    try_cast(impostos_liquidos as double) as impostos_liquidos,
    try_cast(va as double) as valor_adicionado
from ({{ select_one_row_per_key('bd', 'pib', ['to_integer(ano)', 'to_integer(id_municipio)']) }})
