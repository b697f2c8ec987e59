{# Models are written to Parquet in the output directory, with no intermediate table, and are read through a view. #}

{# Writes one file with one COPY. #}
{% materialization parquet, adapter='duckdb' %}
    {{ return(write_parquet(copy_to_parquet(sql))) }}
{% endmaterialization %}


{# Writes one file, for a small result that is computed bucket by bucket. A small month uses a single scan. #}
{% materialization parquet_by_pass, adapter='duckdb' %}
    {% set statements %}
        {% for bucket in (range(11) if get_run_option('scans_by_bucket') else ['null']) %}
            set variable fatia = {{ bucket }};
            {{ 'create or replace temp table bucket_results as' if loop.first else 'insert into bucket_results' }} ({{ sql }}
            );
        {% endfor %}
        {{ copy_to_parquet('from bucket_results') }}
    {% endset %}
    {{ return(write_parquet(statements)) }}
{% endmaterialization %}


{# Writes a directory with one file per bucket, for a month of any size: fatia_00.parquet to fatia_10.parquet.
   The model must have the column `fatia`, by which a small month is split after a single query. #}
{% materialization parquet_folder, adapter='duckdb' %}
    {% set statements %}
        {# SQL has no mkdir, but a partitioned COPY of no rows creates only the directory. #}
        copy (select 1 as a, 1 as b limit 0) to ({{ get_output_path('') }}) (format parquet, partition_by a, overwrite_or_ignore);
        {# With the join sizes estimated, DuckDB builds their hash tables before the sort allocates its memory. #}
        {% if get_run_option('sorts_before_joins') %}set global disabled_optimizers = 'build_side_probe_side';{% endif %}
        {% set is_single_query = get_run_option('fits_in_memory') %}
        {% if is_single_query %}
            set preserve_insertion_order = true;
            create or replace temp table all_buckets as ({{ sql }}
            );
        {% endif %}
        {% for bucket in range(11) %}
            set variable fatia = {{ bucket }};
            {% set query = 'from all_buckets where fatia = ' ~ bucket if is_single_query else sql %}
            {{ copy_to_parquet(query, '/fatia_%02d.parquet' | format(bucket), row_group_size=61440) }}
        {% endfor %}
        drop table if exists all_buckets;
        set preserve_insertion_order = false;
        set global disabled_optimizers = 'build_side_probe_side,join_order';
    {% endset %}
    {{ return(write_parquet(statements, '/*.parquet')) }}
{% endmaterialization %}


{#
    zstd level 1 makes files a third smaller than Snappy; higher levels gain little more.
    A low dictionary limit keeps dictionaries for codes, labels and dates, but not for names and addresses.
#}
{% macro copy_to_parquet(query, suffix='.parquet', row_group_size=122880) %}
    copy ({{ query }}
    ) to ({{ get_output_path(suffix) }})
    (
        format parquet, compression zstd, compression_level 1, dictionary_size_limit 10000, write_bloom_filter false,
        row_group_size {{ row_group_size }}
    );
{% endmacro %}


{% macro get_output_path(suffix) %}run.output_directory() || '/{{ model.name }}{{ suffix }}'{% endmacro %}


{% macro write_parquet(statements, suffix='.parquet') %}
    {% set existing_relation = load_cached_relation(this) %}
    {% if existing_relation and not existing_relation.is_view %}{% do adapter.drop_relation(existing_relation) %}{% endif %}
    {{ run_hooks(pre_hooks, inside_transaction=false) }} {{ run_hooks(pre_hooks) }}
    {% call statement('main') %}
        {{ statements }}
        reset variable fatia;
        create or replace view {{ this }} as from read_parquet({{ get_output_path(suffix) }}, hive_partitioning = false)
    {% endcall %}
    {% if model.contract.enforced %}{% do get_assert_columns_equivalent('select * from ' ~ this) %}{% endif %}
    {{ run_hooks(post_hooks) }} {% do adapter.commit() %} {{ run_hooks(post_hooks, inside_transaction=false) }}
    {{ return({'relations': [this.incorporate(type='view')]}) }}
{% endmacro %}
