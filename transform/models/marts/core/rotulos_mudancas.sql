select
    tipo,
    codigo,
    rotulo
from select_change_labels(
    statuses := '{{ ref("dim_situacao_cadastral") }}',
    sizes := '{{ ref("dim_porte") }}',
    municipalities := '{{ ref("dim_municipio") }}',
    activities := '{{ ref("dim_cnae") }}',
    legal_natures := '{{ ref("dim_natureza_juridica") }}',
    rfb_codes := '{{ ref("codigos_rfb") }}'
)
