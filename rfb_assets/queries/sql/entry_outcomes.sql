with flagged as (
    select
        *,
        (cnpj in (select cnpj_completo from ${establishments})) is true as is_cnpj,
        (root in (select cnpj_raiz from ${establishments})) is true as is_root,
        ${has_rejected_record} as is_rejected
    from ${list_entries} as entries
)

select
    *,
    case
        when problem is not null then problem
        when is_cnpj and is_root then $ambiguous_status
        when is_cnpj or is_root then $found_status
        when is_rejected then $unreadable_status
        else $not_found_status
    end as resultado,
    case
        when is_cnpj and is_root then $ambiguity_note
        when is_rejected and not (is_cnpj or is_root) then $unreadable_note
        else note
    end as observacao,
    -- NULL for an entry that identifies no single company.
    case
        when problem is not null or (is_cnpj and is_root) then null
        when is_root then root
        else coalesce(left(cnpj, 8), root)
    end as entry_root
from flagged
