{# The values that vary by run are macros in build.duckdb. A missing value is an error, never NULL. #}

{# Returns a setting as a constant of `type`; `--vars` overrides it. `name` must be a literal, for the cache key. #}
{% macro setting(name, type='varchar') %}
    {% set override = var(name, none) %}
    {% set value = 'settings.' ~ name ~ '()' if override is none else "'" ~ override | string | replace("'", "''") ~ "'" %}
    {{ return(value ~ '::' ~ type) }}
{% endmacro %}


{% macro reference_date() %}
    {{ return(setting('data_referencia', 'date')) }}
{% endmacro %}


{# Returns the execution option `name`, which rfb_assets/dbt_runner/database.py defines. #}
{% macro get_run_option(name) %}
    {{ return(query_scalar('select run.' ~ name ~ '()')) }}
{% endmacro %}


{# Returns the single value of `query` at compile time, and false at parse time. #}
{% macro query_scalar(query) %}
    {{ return(execute and run_query(query)[0][0]) }}
{% endmacro %}


{% macro start_run() %}
    {% if execute and not run_query("from duckdb_schemas() where schema_name = 'settings'") | length %}
        {{ exceptions.raise_compiler_error('build.duckdb has no `settings` schema, so no month is selected. Run `rfb dbt --setup` first.') }}
    {% endif %}
    set global memory_limit = run.memory();
    set global parquet_metadata_cache = true;
    set global threads = run.threads();
{% endmacro %}
