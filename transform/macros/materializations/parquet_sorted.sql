{#
    Writes a directory of files for point lookups on the model's sort key: one per bucket, or a single one if the
    model's `meta.by_bucket` is false. A lookup reads one small row group, and version 2 delta-encodes the sorted key.
#}
{% materialization parquet_sorted, adapter='duckdb' %}
    {% set statements %}
        copy (select 1 as a, 1 as b limit 0) to ({{ get_output_path('') }}) (format parquet, partition_by a, overwrite_or_ignore);
        {% for bucket in (range(11) if model.config.meta.get('by_bucket', true) else [none]) %}
            set variable fatia = {{ 'null' if bucket is none else bucket }};
            copy ({{ sql }}
            ) to ({{ get_output_path('/dados.parquet' if bucket is none else '/fatia_%02d.parquet' | format(bucket)) }})
            (
                format parquet, parquet_version v2, compression zstd, compression_level 1, dictionary_size_limit 1000,
                write_bloom_filter false, row_group_size 32768, preserve_order true
            );
        {% endfor %}
    {% endset %}
    {{ return(write_parquet(statements, '/*.parquet')) }}
{% endmaterialization %}
