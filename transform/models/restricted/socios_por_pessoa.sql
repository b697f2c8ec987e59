{{ config(meta={'by_bucket': false}) }}

select
    get_person_key(nome_socio, cpf_socio) as chave_pessoa,
    cnpj_raiz
from {{ ref('socios') }}
where cpf_socio is not null and nome_socio is not null
order by chave_pessoa
