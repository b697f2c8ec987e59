with establishments as not materialized (
    select * from {{ ref('estabelecimentos') }}
),

municipalities as (
    select * from {{ cast_labels_to_enums(ref('dim_municipio')) }}
),

activities as (
    select * from {{ cast_labels_to_enums(ref('dim_cnae')) }}
),

inactivations as (
    select
        sk_cnae,
        sk_municipio,
        eh_baixa_de_oficio,
        closing_year(sk_situacao_cadastral, dat_situacao, {{ reference_date() }}) as encerramento,
        other_inactivation_year(sk_situacao_cadastral, dat_situacao, {{ reference_date() }}) as outra_inativacao
    from establishments
),

events as (
    select
        sk_cnae,
        sk_municipio,
        opening_year(dat_inicio_atividade, {{ reference_date() }}) as abertura
    from establishments
    union all by name
    select * from inactivations
),

annual_counts as (
    select
        coalesce(abertura, encerramento, outra_inativacao) as ano,
        sk_cnae,
        sk_municipio,
        count(abertura) as aberturas,
        count(encerramento) as encerramentos,
        count(outra_inativacao) as outras_inativacoes,
        count(nullif(eh_baixa_de_oficio, false)) as baixas_de_oficio
    from events
    where ano is not null
    group by all
)

select
    annual_counts.ano,
    annual_counts.sk_cnae,
    annual_counts.sk_municipio,
    activities.codigo_subclasse as cnae_principal,
    activities.descricao_subclasse as desc_cnae_principal,
    municipalities.nome_municipio as municipio,
    municipalities.sigla_uf as uf,
    annual_counts.aberturas,
    annual_counts.encerramentos,
    annual_counts.outras_inativacoes,
    annual_counts.aberturas - annual_counts.encerramentos as saldo,
    annual_counts.baixas_de_oficio
from annual_counts
left join activities on annual_counts.sk_cnae = activities.sk_cnae
left join municipalities on annual_counts.sk_municipio = municipalities.sk_municipio
