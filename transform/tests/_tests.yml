data_tests:
  - name: parity
    description: >-
      `bh_empresas` has exactly the rows of the reference query, computed again from raw. The count is of the CNPJs that
      differ; the sample gives each one's rows on either side and the columns that differ.

  - name: supplier_distances
    description: No supplier's distance is missing or negative, and it is 0 in the case's own municipality.

  - name: population_year_not_found
    description: Base dos Dados has no population for the year in `ano_populacao`, so every density and rank is NULL.

  - name: rows_without_key
    description: >-
      A part of a row's CNPJ is blank or too long, so the row was excluded. It warns, and blocks above both 0.1% of the
      establishments and 100 rows.
