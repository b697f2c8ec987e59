-- About 98% of the rows are equal in both months. Only their keys and hashes are held in memory.
create or replace table differences as
with before_hashes as (
    select
        cnpj_completo as row_key,
        hash(${compared_columns}) as before_hash
    from ${before_rows}
),

hashed as (
    select
        *,
        hash(${compared_columns}) as after_hash
    from ${after_rows}
)

-- The equal rows form one group. A NULL list is cheap to group by, whatever its element type is.
select
    case when before_hash is null or ${has_other_change} then [struct_pack(${stored_columns})] end as later_row,
    case when after_hash is null or ${has_other_change} then row_key end as superseded_key,
    count(before_hash) as before_count,
    sum(before_hash) as before_digest,
    count(after_hash) as after_count,
    sum(after_hash) as after_digest
from hashed
full join before_hashes on hashed.after_hash = before_hashes.before_hash
group by all;

insert into published by name
select
    'novo' as lado,
    unnest(later_row, recursive := true)  -- noqa: AL03
from differences
where later_row is not null;

insert into published by name
select
    'anterior' as lado,
    ${stored_columns}
from ${before_rows}
semi join differences on cnpj_completo = superseded_key;

insert into digests
select
    unnest(['anterior', 'novo']) as lado,
    unnest([sum(before_count), sum(after_count)]) as row_count,
    unnest([sum(before_digest), sum(after_digest)]) as digest
from differences;
