-- The establishments of each entry, with their notes. Rank 1 of a root is its head office.
with ranked as (
    select
        cnpj_completo,
        cnpj_raiz,
        eh_matriz,
        row_number() over (
            partition by cnpj_raiz order by eh_matriz desc, eh_ativa desc, cnpj_completo asc
        ) as match_rank,
        count(*) over (partition by cnpj_raiz) as establishment_count,
        razao_social is null and ${has_rejected_company} as lacks_company,
        opcao_mei is null and ${has_rejected_simples} as lacks_simples,
        ${has_rejected_establishment} as lacks_establishment
    from ${establishments} as e
),

matched_entries as (
    select
        ranked.* replace (1 as match_rank),
        position,
        observacao,
        is_root
    from ranked
    inner join ${outcomes} on cnpj_completo = cnpj and not is_root
    union all
    select
        ranked.*,
        position,
        observacao,
        is_root
    from ranked
    inner join ${outcomes} on cnpj_raiz = root and not is_cnpj
    where match_rank = 1 or $expands_roots
)

select
    position,
    cnpj_completo,
    match_rank,
    nullif(concat_ws(
        ' ',
        observacao,
        case
            when match_rank > 1 then $repeated_row_note
            when not is_root or $expands_roots then null
            when not eh_matriz then $no_head_office_note
            when establishment_count > 1 then $head_office_only_note
        end,
        if(lacks_company, $company_note, null),
        if(lacks_simples, $simples_note, null),
        if(is_root and lacks_establishment, $establishment_note, null)
    ), '') as note_text
from matched_entries
