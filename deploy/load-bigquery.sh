#!/usr/bin/env bash
# Replaces the tables of a BigQuery dataset with those of gold/. See docs/deployment.md.
#
# No Hive partitioning mode: BigQuery rejects a partition key that is also a column, as mes_referencia is.
# No wildcard: it requires identical schemas, and an older history file can lack a column.
set -euo pipefail
shopt -s nullglob

if [[ $# -ne 2 || ! -f $1/_versao.json ]]; then
    echo "Usage: $0 GOLD_DIRECTORY DATASET. GOLD_DIRECTORY must contain _versao.json." >&2
    exit 2
fi
dataset=$2
cd "$1"
version=$(cat _versao.json)

tables=()
for path in *.parquet */; do
    table=$(basename "$path" .parquet)
    files=("$path")
    if [[ -d $path ]]; then
        files=("$path"*.parquet "$path"*/*.parquet)
    fi
    [[ ${#files[@]} -gt 0 ]] || continue
    options=(--replace)
    for file in "${files[@]}"; do
        bq load --source_format=PARQUET "${options[@]}" "$dataset.staging_$table" "./$file"
        options=(--noreplace --schema_update_option=ALLOW_FIELD_ADDITION --schema_update_option=ALLOW_FIELD_RELAXATION)
    done
    tables+=("$table")
done

if [[ $(cat _versao.json) != "$version" ]]; then
    echo "The release in $1 changed during the load, so no table was replaced. Run again." >&2
    exit 1
fi
for table in "${tables[@]}"; do
    bq cp --force "$dataset.staging_$table" "$dataset.$table"
    bq rm --force --table "$dataset.staging_$table"
done
