-- The CNPJs whose street is known to have been a legal entity's at the time of an address change:
-- the registry shows a street, and neither the legal nature nor the MEI option has changed since.
select cnpj_completo
from ${registry}
where
    cnpj_completo in (
        select cnpj_completo from ${changes}
        where tipo = 'endereco'
    )
    and logradouro is not null
except
select upper(cnpj_completo) as cnpj_completo
from ${later_changes}
where tipo in ('natureza_juridica', 'mei', 'removido')
