-- The registry's columns for lines of the lookup index, and each line's 1-based position `ordem`.
with split_lines as (
    select
        generate_subscripts(all_lines, 1) as ordem,
        string_split(replace(unnest(all_lines), $line_feed_escape, chr(10)), chr(0)) as line_fields
    from (select string_split(nullif($joined_lines, ''), chr(10)) as all_lines) as input_lines
),

stored as (
    select
        ordem,
        ${stored_columns}
    from split_lines
)

select
    stored.* exclude (sk_porte, sk_situacao_cadastral),
    coalesce(sk_porte, -1) as sk_porte,
    coalesce(sk_situacao_cadastral, -1) as sk_situacao_cadastral,
    left(cnpj_completo, 8) as cnpj_raiz,
    coalesce(sk_municipio, -1) as sk_municipio,
    coalesce(sk_cnae, -1) as sk_cnae,
    coalesce(sk_natureza_juridica, -1) as sk_natureza_juridica,
    case
        when is_in_calendar(dat_inicio_atividade, ref()) then age_in_years(dat_inicio_atividade, eh_ativa, ref())
    end as idade_anos
from stored
left join dim_municipio on municipio_rfb = codigo_rfb
left join dim_cnae on cnae_principal = codigo_subclasse
left join dim_natureza_juridica on natureza_juridica = codigo_natureza_juridica
