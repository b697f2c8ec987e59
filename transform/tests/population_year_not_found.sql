{{ config(severity='warn') }}

select {{ setting('ano_populacao', 'integer') }} as ano_populacao
from {{ ref('dim_municipio') }}
having count(populacao) = 0
