# Python writes these tables, because they span runs and months. They are declared only for documentation.
sources:
  - name: observability
    description: The tables of gold that the pipeline writes outside dbt.
    tables:
      - name: estabelecimentos_versoes
        description: >-
          Row versions: both sides of each row of `estabelecimentos` that differs from the nearest earlier released
          month, kept for every month. A new establishment has only the side `novo`, and a removed one only `anterior`.
          Grain: one row per month, side, CNPJ and `registro`. It has no street, and no column that depends on the
          reference date.


          Warning: filter on `registro = 'publicado'` to get rows as a registry had them.
        columns:
          - name: mes_referencia
            data_type: varchar
            description: The later of the two months, as YYYY-MM. It is the history's partition key.
          - name: mes_anterior
            data_type: varchar
            description: The earlier of the two months, as YYYY-MM.
          - name: lado
            data_type: varchar
            description: '`anterior` for the earlier month, or `novo` for the later one.'
          - name: registro
            data_type: varchar
            description: >-
              `publicado`: the registry's row. `ultimo_legivel`: the last readable values of a record that the month
              rejected, whole or in part. `rejeitado`: only the key of a rejected line.
          - name: comparado
            data_type: boolean
            description: Whether the change feed compared this row. A last readable version replaces the published one.
          - {name: cnpj_completo, data_type: varchar, description: &as_in_registry As in `estabelecimentos`.}
          - {name: sk_municipio, data_type: integer, description: *as_in_registry}
          - {name: sk_cnae, data_type: integer, description: *as_in_registry}
          - {name: sk_natureza_juridica, data_type: integer, description: *as_in_registry}
          - {name: sk_porte, data_type: integer, description: *as_in_registry}
          - {name: sk_situacao_cadastral, data_type: integer, description: *as_in_registry}
          - {name: opcao_simples, data_type: boolean, description: *as_in_registry}
          - {name: opcao_mei, data_type: boolean, description: *as_in_registry}
          - {name: capital_social, data_type: 'decimal(18,2)', description: *as_in_registry}
          - {name: eh_matriz, data_type: boolean, description: *as_in_registry}
          - {name: eh_ativa, data_type: boolean, description: *as_in_registry}
          - {name: cnpj_raiz, data_type: varchar, description: *as_in_registry}
          - {name: razao_social, data_type: varchar, description: *as_in_registry}
          - {name: nome_fantasia, data_type: varchar, description: *as_in_registry}
          - {name: motivo_situacao, data_type: varchar, description: *as_in_registry}
          - {name: dat_situacao, data_type: date, description: *as_in_registry}
          - {name: dat_inicio_atividade, data_type: date, description: *as_in_registry}
          - {name: cnae_principal, data_type: varchar, description: *as_in_registry}
          - {name: cnaes_secundarios, data_type: varchar, description: *as_in_registry}
          - {name: natureza_juridica, data_type: varchar, description: *as_in_registry}
          - {name: dat_opcao_simples, data_type: date, description: *as_in_registry}
          - {name: dat_exclusao_simples, data_type: date, description: *as_in_registry}
          - {name: dat_opcao_mei, data_type: date, description: *as_in_registry}
          - {name: dat_exclusao_mei, data_type: date, description: *as_in_registry}
          - {name: bairro, data_type: varchar, description: 'As in `estabelecimentos`, but NULL if it starts with a street type.'}
          - {name: cep, data_type: varchar, description: *as_in_registry}
          - {name: municipio_rfb, data_type: varchar, description: *as_in_registry}
          - {name: uf, data_type: varchar, description: *as_in_registry}
          - {name: motivo_fora_bh, data_type: varchar, description: *as_in_registry}
          - {name: fatia, data_type: integer, description: *as_in_registry}
          - {name: matriz_filial, data_type: integer, description: *as_in_registry}
          - {name: situacao_especial, data_type: varchar, description: *as_in_registry}
          - {name: dat_situacao_especial, data_type: date, description: *as_in_registry}
          - {name: cidade_exterior, data_type: varchar, description: *as_in_registry}
          - {name: pais, data_type: varchar, description: *as_in_registry}
          - {name: qualificacao_responsavel, data_type: varchar, description: *as_in_registry}
          - {name: ente_federativo_responsavel, data_type: varchar, description: *as_in_registry}
          - {name: consta_no_simples, data_type: boolean, description: *as_in_registry}
          - {name: eh_baixa_de_oficio, data_type: boolean, description: *as_in_registry}
          - {name: alerta, data_type: varchar, description: *as_in_registry}
          - name: entidade_rejeitada
            data_type: varchar
            description: The source file of a rejected line. On a last readable version, set if the whole record was rejected.
          - name: ordem_rejeitada
            data_type: varchar
            description: The order digits of a rejected establishment's CNPJ, if they are readable.

      - name: fct_mudancas
        description: >-
          The change feed: what differs between the registries of a month and of the nearest earlier released month,
          kept for every month. Grain: one row per month, CNPJ and change type.


          Warning: it compares two extracts, so `mes_referencia` is when a change was first published, not when it
          happened. A change to a company repeats for each of its establishments.
        columns:
          - name: cnpj_completo
            data_type: varchar
            description: '{{ doc("cnpj_completo") }}'
          - name: tipo
            data_type: varchar
            description: >-
              The change type: `abertura` (a new CNPJ), `removido` (no longer listed), `baixa` (to status 8),
              `situacao` (to any other status), `municipio`, `endereco` (within a municipality), `cnae_principal`,
              `razao_social`, `natureza_juridica`, `porte`, `capital_social`, `simples`, `mei` or `situacao_matriz` (the
              status of a branch's head office). Any other change is
              named after its column of `estabelecimentos`, such as `nome_fantasia`, `cnaes_secundarios` or
              `situacao_especial`. A reason, date, state or role is listed only when its status, option, municipality or
              nature did not change too.
          - name: valor_anterior
            data_type: varchar
            description: The value in the month before. For `removido`, the legal name.
          - name: valor_novo
            data_type: varchar
            description: The value in this month. For `abertura`, the legal name.
          - name: sk_municipio_anterior
            data_type: integer
            description: Key of `dim_municipio` in the month before. NULL for `abertura`.
          - name: sk_municipio_novo
            data_type: integer
            description: Key of `dim_municipio` in this month. NULL for `removido`.
          - name: sk_cnae_anterior
            data_type: integer
            description: Key of `dim_cnae` for the main activity in the month before. NULL for `abertura`.
          - name: sk_cnae_novo
            data_type: integer
            description: Key of `dim_cnae` for the main activity in this month. NULL for `removido`.
          - name: mes_referencia
            data_type: varchar
            description: The later of the two months, as YYYY-MM. It is the history's partition key.
          - name: dat_evento
            data_type: date
            description: The day that RFB gives for an opening, a status, a special status or a tax option. Else NULL.
          - name: mes_anterior
            data_type: varchar
            description: The earlier of the two months, as YYYY-MM. A feed that an earlier version wrote may lack it.

      - name: dq_historico_testes
        description: >-
          The result of every check in every run, failed runs too. Grain: one row per run and check.


          Warning: a month that ran twice is here twice. Filter on one `invocation_id` before adding up `falhas`.
        columns:
          - &run
            name: invocation_id
            data_type: varchar
            description: The id of the Dagster run.
          - &month
            name: mes_referencia
            data_type: varchar
            description: The month that the run worked on, as YYYY-MM.
          - &started
            name: executado_em
            data_type: timestamp
            description: When the run started, in UTC.
          - name: nome_teste
            data_type: varchar
            description: The check's name. A raw check is prefixed with its asset, as in `raw/rfb/empresas:row_count`.
          - name: tipo_teste
            data_type: varchar
            description: "`raw` for a check checked at ingestion; else the dbt test's generic name, or `singular`."
          - name: status
            data_type: varchar
            description: "`pass`, `warn`, `fail`, `error` (it could not be run) or `skipped` (something upstream failed)."
          - name: falhas
            data_type: bigint
            description: How many rows failed the check.
          - name: severidade
            data_type: varchar
            description: "`error` if the check can block a release, else `warn`."
          - name: escopo
            data_type: varchar
            description: "Where the check comes from: `escopo_original`, `escopo_adaptado` or `escopo_adicao`."

      - name: dq_resumo_execucao
        description: >-
          The test history, summed. Grain: one row per run.
        columns:
          - *run
          - *month
          - *started
          - name: testes
            data_type: bigint
            description: The checks that the run reported on.
          - name: aprovados
            data_type: bigint
            description: How many of them passed.
          - name: avisos
            data_type: bigint
            description: How many warned.
          - name: reprovados
            data_type: bigint
            description: How many failed, or could not be run.
          - name: pulados
            data_type: bigint
            description: How many were skipped.
          - name: linhas_com_falha
            data_type: bigint
            description: The sum of `falhas`. A row that fails two checks counts twice.

      - name: linhagem
        description: >-
          What each run did with each asset, failed runs too. Grain: one row per run and asset.
        columns:
          - *run
          - *month
          - *started
          - name: ativo
            data_type: varchar
            description: The asset's key in Dagster, such as `raw/rfb/empresas` or `fct_estabelecimentos`.
          - name: camada
            data_type: varchar
            description: The asset's layer, which is its group in Dagster.
          - name: linhas
            data_type: bigint
            description: The rows that the asset holds. NULL for a view, and for an asset that was not built.
          - name: status
            data_type: varchar
            description: "`success`, `reused` (from the build cache), `failed` or `skipped`."
          - name: segundos
            data_type: double
            description: The seconds spent on it.
          - name: lidas
            data_type: bigint
            description: For a raw asset, the records read from the source. It equals `linhas` plus `rejeitadas`.
          - name: rejeitadas
            data_type: bigint
            description: For a raw asset, the malformed records that were excluded.

      - name: sancoes
        description: >-
          The companies in CGU's CEIS and CNEP, if `RFB_SANCOES=true`. It is replaced daily, apart from the release, and
          has no names. Grain: one row per sanction.


          Warning: some rows have ended. A sanction is in force if `dat_inicio` is not after today, and `dat_fim` is NULL
          or not before today. If either list is missing or its `dat_lista` is old, a company's absence proves nothing.
        columns:
          - name: cadastro
            data_type: varchar
            description: "The list: `CEIS` (barred and suspended suppliers) or `CNEP` (penalties under the anti-corruption law)."
          - name: codigo
            data_type: varchar
            description: "CGU's code of the sanction."
          - name: cnpj_raiz
            data_type: varchar
            description: "The company's root. Join on it, because some sanctions name a branch."
          - name: cnpj_completo
            data_type: varchar
            description: "The CNPJ that the list names. The registry may lack it."
          - name: tipo
            data_type: varchar
            description: "CGU's category, such as `Suspensão` or `Multa`."
          - name: abrangencia
            data_type: varchar
            description: "Which bodies of government the sanction binds. NULL if not stated."
          - name: orgao
            data_type: varchar
            description: "The authority that imposed it."
          - name: uf_orgao
            data_type: varchar
            description: "The authority's state."
          - name: esfera_orgao
            data_type: varchar
            description: "`FEDERAL`, `ESTADUAL` or `MUNICIPAL`."
          - name: processo
            data_type: varchar
            description: "The case number, without its words. A number in the format of a CPF or a phone is masked."
          - name: valor_multa
            data_type: decimal(18, 2)
            description: "The fine in reais, if CNEP gives one."
          - name: dat_inicio
            data_type: date
            description: "The first day in force."
          - name: dat_fim
            data_type: date
            description: "The last day in force. NULL if the list gives none, as for most fines."
          - name: dat_lista
            data_type: date
            description: "The date of the list that the row comes from."
          - name: detectada_em
            data_type: timestamp
            description: "When a refresh first found the sanction, in UTC. NULL for the rows of a list's first load."
