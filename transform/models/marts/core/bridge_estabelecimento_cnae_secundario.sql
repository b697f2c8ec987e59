select
    cnpj_completo,
    sk_cnae,
    codigo_cnae_secundario
from select_secondary_cnae_bridge('{{ ref("estabelecimentos") }}', cnae_table := '{{ ref("dim_cnae") }}')
