-- The malformed lines of {{ source('rfb', 'socios') }}
-- The type must follow the root, because a fragment of a line may start with a name of eight letters.
select nullif(upper(regexp_extract(texto, '^"?([0-9A-Za-z]{8})"?;"?[123]\b', 1)), '') as cnpj_raiz
from rejeitos.socios
union all
select cnpj_raiz
from {{ ref('stg_rfb__socios') }}
where cnpj_raiz is null or tipo_socio is null or (tipo_socio = 1 and cnpj_raiz_socio is null)
