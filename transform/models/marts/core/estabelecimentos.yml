models:
  - name: estabelecimentos
    description: >-
      The registry: every establishment with its company and tax options, for lookups, exports and the change feed.
      CPFs, phones and e-mails are masked. It is a directory with one file per `fatia`, clustered by municipality and
      activity. Grain: one row per CNPJ.


      Warning: Active means registered as such, not trading. Size and CNAE are today's, not those at opening.
    data_tests:
      - no_audit_failures:
          name: roots_in_wrong_slice
          description: >-
            Every raw row is in the bucket of its root. A misplaced row would not join its company, or would bypass the
            search for duplicates.
          arguments: {audit_model: ref('audit_fontes'), check_name: roots_in_wrong_slice, sample_columns: [cnpj, entidade]}
      - no_audit_failures:
          name: empresas_lost_in_typing
          description: >-
            A company's capital or size could not be parsed and became NULL. It warns, and blocks above both 5% of the
            rows and 100 rows. The sample names the column.
          arguments: {audit_model: ref('audit_fontes'), check_name: empresas_lost_in_typing, sample_columns: [cnpj_raiz, coluna]}
          config: {error_if: "> greatest(100, 0.05 * max(_linhas))"}
      - no_audit_failures:
          name: estabelecimentos_lost_in_typing
          description: >-
            An establishment's date, status or head office flag could not be parsed and became NULL. It warns, and
            blocks above both 5% of the rows and 100 rows. The sample names the column.
          arguments: {audit_model: ref('audit_fontes'), check_name: estabelecimentos_lost_in_typing, sample_columns: [cnpj_completo, coluna]}
          config: {error_if: "> greatest(100, 0.05 * max(_linhas))"}
      - no_audit_failures:
          name: simples_lost_in_typing
          description: >-
            A Simples or MEI date or flag could not be parsed and became NULL. It warns, and blocks above both 5% of the
            rows and 100 rows. The sample names the column.
          arguments: {audit_model: ref('audit_fontes'), check_name: simples_lost_in_typing, sample_columns: [cnpj_raiz, coluna]}
          config: {error_if: "> greatest(100, 0.05 * max(_linhas))"}
      - no_audit_failures:
          name: size_outside_domain
          description: A company's size is not blank, but is not 0, 1, 3 or 5.
          arguments: {audit_model: ref('audit_fontes'), check_name: size_outside_domain, sample_columns: [cnpj_raiz, porte]}
          config: {severity: warn}
      - no_audit_failures:
          name: status_outside_domain
          description: An establishment's status is not blank, but is not 1, 2, 3, 4 or 8. It counts as inactive.
          arguments: {audit_model: ref('audit_fontes'), check_name: status_outside_domain, sample_columns: [cnpj_completo, situacao]}
          config: {severity: warn}
      - no_audit_failures:
          name: head_office_flag_outside_domain
          description: An establishment is marked as neither head office (1) nor branch (2). It counts as a branch.
          arguments:
            audit_model: ref('audit_fontes')
            check_name: head_office_flag_outside_domain
            sample_columns: [cnpj_completo, ind_matriz_filial]
          config: {severity: warn}
      - no_audit_failures:
          name: unknown_nature
          description: A company's legal nature is not in RFB's list.
          arguments: {audit_model: ref('audit_fontes'), check_name: unknown_nature, sample_columns: [cnpj_raiz, natureza_juridica]}
          config: {severity: warn}
      - no_audit_failures:
          name: unknown_qualification
          description: The role of a company's responsible person is not in RFB's list.
          arguments:
            audit_model: ref('audit_fontes')
            check_name: unknown_qualification
            sample_columns: [cnpj_raiz, qualificacao_responsavel]
          config: {severity: warn}
      - no_audit_failures:
          name: unknown_country
          description: An establishment's country is not in RFB's list.
          arguments: {audit_model: ref('audit_fontes'), check_name: unknown_country, sample_columns: [cnpj_completo, pais]}
          config: {severity: warn}
      - same_cnpjs_as_raw:
          name: estabelecimentos_key
          description: >-
            The registry has each CNPJ of raw exactly once, and no other row.
          arguments: {table: estabelecimentos}
      - no_audit_failures:
          name: wrong_check_digits
          description: >-
            A CNPJ is malformed or its check digits are wrong. It warns, and blocks above both 0.1% of the rows and 100
            rows.
          arguments: {audit_model: ref('audit_estabelecimentos'), check_name: wrong_check_digits, sample_columns: [cnpj_completo, cnpj_dv]}
          config: {error_if: "> greatest(100, 0.001 * max(_linhas))"}
      - no_audit_failures:
          name: establishments_without_company
          description: An establishment's root is not in Empresas, so it has no legal name, nature, size or capital.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: left_out_for_company
            sample_columns: [cnpj_completo, cnpj_raiz_ausente]
          config: {severity: warn}
      - no_audit_failures:
          name: unknown_cnae
          description: An establishment's main CNAE is not in RFB's list.
          arguments: {audit_model: ref('audit_estabelecimentos'), check_name: unknown_cnae, sample_columns: [cnpj_completo, cnae_principal]}
          config: {severity: warn}
      - no_audit_failures:
          name: unknown_municipality
          description: An establishment's municipality is not in RFB's list.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: unknown_municipality
            sample_columns: [cnpj_completo, municipio_rfb]
          config: {severity: warn}
      - no_audit_failures:
          name: unknown_reason
          description: The reason for an establishment's status is not in RFB's list.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: unknown_reason
            sample_columns: [cnpj_completo, motivo_situacao]
          config: {severity: warn}
      - no_audit_failures:
          name: status_before_start
          description: An establishment got its status before it started.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: status_before_start
            sample_columns: [cnpj_completo, dat_situacao]
          config: {severity: warn}
      - no_audit_failures:
          name: start_before_1900
          description: An establishment started before 1900. Its start key is -2.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: start_before_1900
            sample_columns: [cnpj_completo, dat_inicio_atividade]
          config: {severity: warn}
      - no_audit_failures:
          name: dates_after_extract
          description: A start or status date is more than one day after the extract date.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: dates_after_extract
            sample_columns: [cnpj_completo, ultima_data]
          config: {severity: warn}
      - no_audit_failures:
          name: age_out_of_range
          description: An active establishment's age is below 0 or above 200 years.
          arguments: {audit_model: ref('audit_estabelecimentos'), check_name: age_out_of_range, sample_columns: [cnpj_completo, idade]}
          config: {severity: warn}
      - no_audit_failures:
          name: mei_outside_simples
          description: An establishment's company is an MEI without being in Simples Nacional.
          arguments:
            audit_model: ref('audit_estabelecimentos')
            check_name: mei_outside_simples
            sample_columns: [cnpj_completo, dat_opcao_mei]
          config: {severity: warn}
      - equal_totals:
          name: estabelecimentos_reconciles
          description: The registry has as many rows as raw has distinct CNPJs.
          arguments: {audit_model: ref('audit_totais'), check_name: estabelecimentos_reconciles}
      - expression_is_false:
          name: duplicate_roots
          description: >-
            A root appears more than once in Empresas. The row with a name and a legal nature is kept; the count is of
            the others.
          arguments:
            relation: ref('stg_rfb__duplicatas')
            expression: entidade = 'empresas' and motivo = 'repetida'
            sample_columns: chave as cnpj_raiz
          config: {severity: warn}
      - expression_is_false:
          name: duplicate_cnpjs
          description: >-
            A CNPJ appears more than once in Estabelecimentos. The row with the latest status date is kept; the count is
            of the others.
          arguments:
            relation: ref('stg_rfb__duplicatas')
            expression: entidade = 'estabelecimentos' and motivo = 'repetida'
            sample_columns: chave as cnpj_completo
          config: {severity: warn}
      - expression_is_false:
          name: duplicate_simples_roots
          description: >-
            A root appears more than once in Simples. The row with the latest option date is kept; the count is of the
            others.
          arguments:
            relation: ref('stg_rfb__duplicatas')
            expression: entidade = 'simples' and motivo = 'repetida'
            sample_columns: chave as cnpj_raiz
          config: {severity: warn}
      - expression_is_false:
          name: two_head_offices
          description: A root has more than one head office. The count is of those that are treated as branches.
          arguments:
            relation: ref('int_matrizes_excedentes')
            expression: cnpj_completo is not null
            sample_columns: cnpj_completo
          config: {severity: warn}
    columns:
      - name: cnpj_completo
        data_type: varchar
        description: '{{ doc("cnpj_completo") }}'
      - name: sk_municipio
        data_type: integer
        description: '{{ doc("sk_municipio") }}'
      - name: sk_cnae
        data_type: integer
        description: '{{ doc("sk_cnae") }}'
      - name: sk_natureza_juridica
        data_type: integer
        description: '{{ doc("sk_natureza_juridica") }}'
      - name: sk_porte
        data_type: integer
        description: '{{ doc("sk_porte") }}'
      - name: sk_situacao_cadastral
        data_type: integer
        description: '{{ doc("sk_situacao_cadastral") }}'
      - name: sk_data_inicio_atividade
        data_type: integer
        description: '{{ doc("sk_data_inicio_atividade") }}'
      - name: sk_data_situacao
        data_type: integer
        description: '{{ doc("sk_data_situacao") }}'
      - name: idade_anos
        data_type: double
        description: '{{ doc("idade_anos") }}'
      - name: opcao_simples
        data_type: boolean
        description: Whether the company is in Simples Nacional today. NULL if its line in RFB's Simples file is unreadable.
      - name: opcao_mei
        data_type: boolean
        description: Whether the company is an individual micro-entrepreneur (MEI) today. NULL if that line is unreadable.
      - name: capital_social
        data_type: "decimal(18,2)"
        description: '{{ doc("capital_social") }}'
      - name: eh_matriz
        data_type: boolean
        description: '{{ doc("eh_matriz") }}'
      - name: eh_ativa
        data_type: boolean
        description: '{{ doc("eh_ativa") }}'
      - name: cnpj_raiz
        data_type: varchar
        description: '{{ doc("cnpj_raiz") }}'
      - name: razao_social
        data_type: varchar
        description: The company's legal name.
      - name: nome_fantasia
        data_type: varchar
        description: The establishment's trade name.
      - name: motivo_situacao
        data_type: varchar
        description: RFB's two-digit code of the reason for the status.
      - name: dat_situacao
        data_type: date
        description: The day the status was set.
      - name: dat_inicio_atividade
        data_type: date
        description: The day activity started.
      - name: cnae_principal
        data_type: varchar
        description: '{{ doc("cnae_principal") }}'
      - name: cnaes_secundarios
        data_type: varchar
        description: '{{ doc("cnaes_secundarios") }}'
      - name: natureza_juridica
        data_type: varchar
        description: The four-digit code of the company's legal nature.
      - name: dat_opcao_simples
        data_type: date
        description: The day the company joined Simples Nacional.
      - name: dat_exclusao_simples
        data_type: date
        description: The day the company left Simples Nacional.
      - name: dat_opcao_mei
        data_type: date
        description: The day the company became an MEI.
      - name: dat_exclusao_mei
        data_type: date
        description: The day the company ceased to be an MEI.
      - name: logradouro
        data_type: varchar
        description: >-
          The street, with its type (RUA, AVENIDA). It may be a home, so it is NULL unless the nature is known to be a
          legal entity's (not 2135, 4xxx, blank, not informed or unlisted) and no MEI option is in force.
      - name: numero
        data_type: varchar
        description: The street number. Hidden with the street.
      - name: complemento
        data_type: varchar
        description: The rest of the address. Hidden with the street.
      - name: bairro
        data_type: varchar
        description: The neighbourhood, as the company spelled it. One that starts with a street type is hidden with the street.
      - name: cep
        data_type: varchar
        description: The eight-digit postcode. NULL if malformed.
      - name: municipio_rfb
        data_type: varchar
        description: RFB's four-digit code of the municipality. 9707 is abroad.
      - name: uf
        data_type: varchar
        description: The state as RFB gives it. EX is abroad.
      - name: motivo_fora_bh
        data_type: varchar
        description: >-
          Why the row is not in `bh_empresas`: the first of `empresa`, `natureza_juridica`, `cnae_principal` and
          `municipio` that has no match. NULL if it is there.
      - name: fatia
        data_type: integer
        description: >-
          The file that holds the row: the first digit of the CNPJ, or 10 if it starts with a letter.
      - name: tipo_logradouro
        data_type: varchar
        description: The street's type, with which `logradouro` starts. Hidden with the street.
      - name: matriz_filial
        data_type: integer
        description: RFB's own mark, 1 for a head office and 2 for a branch. To count, use `eh_matriz`.
      - name: situacao_especial
        data_type: varchar
        description: A special status, such as judicial recovery or bankruptcy. The establishment may still be ATIVA.
      - name: dat_situacao_especial
        data_type: date
        description: The day the special status was set.
      - name: cidade_exterior
        data_type: varchar
        description: The city of an establishment abroad.
      - name: pais
        data_type: varchar
        description: RFB's three-digit code of the country. It is often blank in Brazil.
      - name: qualificacao_responsavel
        data_type: varchar
        description: RFB's two-digit code of the role of the person responsible for the company.
      - name: ente_federativo_responsavel
        data_type: varchar
        description: For a public body, the government that it belongs to.
      - name: consta_no_simples
        data_type: boolean
        description: Whether the company is in RFB's Simples file at all. If not, both options are false.
      - name: eh_baixa_de_oficio
        data_type: boolean
        description: Whether RFB closed it ex officio, for a reason in `seed_motivos_de_oficio`.
      - name: alerta
        data_type: varchar
        description: >-
          Any irregularity of the establishment or its head office: a status other than ATIVA, or a special status, as
          in `BAIXADA; MATRIZ: RECUPERACAO JUDICIAL`. `SITUAÇÃO DESCONHECIDA` stands for a status that is unreadable, or
          a head office that the month lacks. NULL if both are active, with no special status.
