models:
  - name: dim_data
    description: >-
      The calendar, from 1900 to the end of the year after the reference date's. Grain: one row per day, plus members -1
      (no date) and -2 (outside the calendar).


      Warning: those two are dated 1899-12-31 and 1899-12-30 so that the calendar has no gap. Leave them out of any
      arithmetic on dates.
    data_tests:
      - unique_combination_of_columns:
          name: dim_data_key
          description: >-
            `sk_data` is unique and not NULL.
          arguments: {combination_of_columns: [sk_data]}
      - sequential_dates:
          name: calendar_without_gaps
          description: Each day follows the one before, from member -2 to the end of the calendar.
          arguments:
            date_column: data
    columns:
      - name: sk_data
        data_type: integer
        description: The day as yyyymmdd, or -1 or -2.
      - name: data
        data_type: date
        description: The day.
      - name: ano
        data_type: integer
        description: The year.
      - name: semestre
        data_type: integer
        description: The half of the year, 1 or 2.
      - name: trimestre
        data_type: integer
        description: The quarter, 1 to 4.
      - name: mes
        data_type: integer
        description: The month, 1 to 12.
      - name: nome_mes
        data_type: varchar
        description: The month's name in Portuguese.
      - name: ano_mes
        data_type: varchar
        description: The month as YYYY-MM.
      - name: dia
        data_type: integer
        description: The day of the month.
      - name: dia_semana_numero
        data_type: integer
        description: The day of the week, from 1 (Monday) to 7.
      - name: dia_semana
        data_type: varchar
        description: The weekday's name in Portuguese.
