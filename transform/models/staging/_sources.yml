sources:
  - name: rfb
    description: >-
      Receita Federal's monthly CNPJ dump, as raw Parquet: all text, one month at a time.
    config: &freshness
      loaded_at_field: _ingerido_em
      freshness:
        warn_after: {count: 35, period: day}
        error_after: {count: 65, period: day}
    tables:
      - name: empresas
        description: >-
          Companies: legal name, nature, size and capital, by CNPJ root.
        columns:
          - {name: cnpj_raiz, data_type: varchar, description: "The first eight characters of the CNPJ."}
          - name: razao_social
            data_type: varchar
            description: The legal name. It may hold its owner's CPF, unmasked.
          - {name: natureza_jur, data_type: varchar, description: "The code of the legal nature."}
          - name: qualificacao_resp
            data_type: varchar
            description: The code of the role of the person responsible.
          - {name: capital_soc, data_type: varchar, description: "Share capital in reais, with a decimal comma."}
          - {name: porte, data_type: varchar, description: "The code of the size."}
          - name: ente_fed_resp
            data_type: varchar
            description: For a public body, the government that it belongs to.
          - &fatia
            name: _fatia
            data_type: tinyint
            description: The root's first digit, or 10. dbt processes one bucket at a time.
          - &arquivo_origem {name: _arquivo_origem, data_type: varchar, description: "The file that the row came from."}
          - &mes_referencia {name: _mes_referencia, data_type: varchar, description: "The month, as YYYY-MM."}
          - &ingerido_em {name: _ingerido_em, data_type: timestamp, description: "When the file was converted, in UTC."}
          - &extract_date
            name: _data_referencia
            data_type: date
            description: The extract date of its zip. Despite its name, it is not gold's reference date.
      - name: estabelecimentos
        description: >-
          Establishments: status, activity, address and contacts, by full CNPJ.
        columns:
          - {name: cnpj_raiz, data_type: varchar, description: "The first eight characters of the CNPJ."}
          - name: cnpj_ordem
            data_type: varchar
            description: The CNPJ's next four characters, which number the establishment.
          - {name: cnpj_dv, data_type: varchar, description: "The CNPJ's two check digits."}
          - {name: ind_matriz_filial, data_type: varchar, description: "1 for a head office, 2 for a branch."}
          - {name: nome_fantasia, data_type: varchar, description: "The trade name, unmasked."}
          - {name: situacao, data_type: varchar, description: "The code of the registration status."}
          - {name: dat_situacao, data_type: varchar, description: "The day the status was set, as YYYYMMDD."}
          - {name: mot_situacao, data_type: varchar, description: "The code of the reason for the status."}
          - {name: cidade_exterior, data_type: varchar, description: "The city of an establishment abroad."}
          - {name: pais, data_type: varchar, description: "The code of the country."}
          - {name: dat_inicio_atividade, data_type: varchar, description: "The day activity started, as YYYYMMDD."}
          - {name: cnae_principal, data_type: varchar, description: "The CNAE subclass of the main activity."}
          - name: cnaes_secundarios
            data_type: varchar
            description: Those of the secondary activities, comma-separated.
          - {name: tip_logradouro, data_type: varchar, description: "The street's type, such as RUA."}
          - {name: logradouro, data_type: varchar, description: "The street. It may be a person's home."}
          - {name: num_logradouro, data_type: varchar, description: "The street number."}
          - {name: compl_logradouro, data_type: varchar, description: "The rest of the address."}
          - {name: bairro, data_type: varchar, description: "The neighbourhood."}
          - {name: cep, data_type: varchar, description: "The postcode."}
          - {name: uf, data_type: varchar, description: "The state, or EX for abroad."}
          - {name: municipio, data_type: varchar, description: "RFB's four-digit code of the municipality."}
          - name: ddd1
            data_type: varchar
            description: The first phone's area code. No model copies a contact from raw.
          - {name: tel1, data_type: varchar, description: "The first phone."}
          - {name: ddd2, data_type: varchar, description: "The second phone's area code."}
          - {name: tel2, data_type: varchar, description: "The second phone."}
          - {name: ddd_fax, data_type: varchar, description: "The fax's area code."}
          - {name: fax, data_type: varchar, description: "The fax."}
          - {name: email, data_type: varchar, description: "The e-mail address."}
          - {name: sit_especial, data_type: varchar, description: "A special status, such as judicial recovery."}
          - name: dat_sit_especial
            data_type: varchar
            description: The day the special status was set, as YYYYMMDD.
          - *fatia
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: simples
        description: Options for the Simples Nacional and MEI tax regimes, by CNPJ root.
        columns:
          - {name: cnpj_raiz, data_type: varchar, description: "The first eight characters of the CNPJ."}
          - {name: opcao_simples, data_type: varchar, description: "S if the company is in Simples Nacional, else N."}
          - {name: dat_opcao_simples, data_type: varchar, description: "The day it joined, as YYYYMMDD."}
          - {name: dat_exclusao_simples, data_type: varchar, description: "The day it left, or zeros."}
          - {name: opcao_mei, data_type: varchar, description: "S if the company is an MEI, else N."}
          - {name: dat_opcao_mei, data_type: varchar, description: "The day it became one, or zeros."}
          - {name: dat_exclusao_mei, data_type: varchar, description: "The day it ceased to be one, or zeros."}
          - *fatia
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: cnaes
        description: RFB's list of economic activities (CNAE subclasses).
        columns:
          - {name: codigo, data_type: varchar, description: "RFB's code."}
          - {name: descricao, data_type: varchar, description: "RFB's description."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: municipios
        description: RFB's list of municipalities, under its own four-digit codes.
        columns:
          - {name: codigo, data_type: varchar, description: "RFB's code."}
          - {name: descricao, data_type: varchar, description: "RFB's description."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: naturezas
        description: RFB's list of legal natures.
        columns:
          - {name: codigo, data_type: varchar, description: "RFB's code."}
          - {name: descricao, data_type: varchar, description: "RFB's description."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: motivos
        description: RFB's list of reasons for a registration status.
        columns:
          - {name: codigo, data_type: varchar, description: "RFB's code."}
          - {name: descricao, data_type: varchar, description: "RFB's description."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: paises
        description: RFB's list of countries.
        columns:
          - {name: codigo, data_type: varchar, description: "RFB's code."}
          - {name: descricao, data_type: varchar, description: "RFB's description."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date
      - name: qualificacoes
        description: RFB's list of roles of the person responsible for a company.
        columns:
          - {name: codigo, data_type: varchar, description: "RFB's code."}
          - {name: descricao, data_type: varchar, description: "RFB's description."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
          - *extract_date

  - name: bd
    description: >-
      The month's snapshot of IBGE's tables, as Base dos Dados publishes them: all text.
    config: *freshness
    tables:
      - name: municipio
        description: Municipalities with their IBGE and RFB codes, regions and centroids.
        columns:
          - {name: id_municipio, data_type: varchar, description: "IBGE's seven-digit id of the municipality."}
          - {name: id_municipio_6, data_type: varchar, description: "IBGE's id without its check digit."}
          - {name: id_municipio_tse, data_type: varchar, description: "The electoral court's code."}
          - {name: id_municipio_rf, data_type: varchar, description: "RFB's code, without leading zeros."}
          - {name: id_municipio_bcb, data_type: varchar, description: "The central bank's code."}
          - {name: nome, data_type: varchar, description: "The municipality's name."}
          - {name: capital_uf, data_type: varchar, description: "1 for a state capital."}
          - {name: id_comarca, data_type: varchar, description: "The id of its judicial district."}
          - {name: id_regiao_saude, data_type: varchar, description: "The id of its health region."}
          - {name: nome_regiao_saude, data_type: varchar, description: "The name of its health region."}
          - {name: id_regiao_imediata, data_type: varchar, description: "IBGE's id of the immediate region."}
          - {name: nome_regiao_imediata, data_type: varchar, description: "The name of the immediate region."}
          - {name: id_regiao_intermediaria, data_type: varchar, description: "IBGE's id of the intermediate region."}
          - {name: nome_regiao_intermediaria, data_type: varchar, description: "The name of the intermediate region."}
          - {name: id_microrregiao, data_type: varchar, description: "IBGE's id of the microregion."}
          - {name: nome_microrregiao, data_type: varchar, description: "The name of the microregion."}
          - {name: id_mesorregiao, data_type: varchar, description: "IBGE's id of the mesoregion."}
          - {name: nome_mesorregiao, data_type: varchar, description: "The name of the mesoregion."}
          - {name: id_regiao_metropolitana, data_type: varchar, description: "IBGE's id of the metro region."}
          - {name: nome_regiao_metropolitana, data_type: varchar, description: "The name of the metro region."}
          - {name: ddd, data_type: varchar, description: "The telephone area code."}
          - {name: id_uf, data_type: varchar, description: "IBGE's id of the state."}
          - {name: sigla_uf, data_type: varchar, description: "The state's abbreviation."}
          - {name: nome_uf, data_type: varchar, description: "The state's name."}
          - {name: nome_regiao, data_type: varchar, description: "The name of the state's region."}
          - {name: amazonia_legal, data_type: varchar, description: "1 within the Legal Amazon."}
          - {name: centroide, data_type: varchar, description: "The centroid, as POINT(longitude latitude)."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: cnae_2
        description: The CNAE hierarchy, from section down to subclass.
        columns:
          - {name: subclasse, data_type: varchar, description: "The code of the subclass."}
          - {name: descricao_subclasse, data_type: varchar, description: "The description of the subclass."}
          - {name: classe, data_type: varchar, description: "The code of the class."}
          - {name: descricao_classe, data_type: varchar, description: "The description of the class."}
          - {name: grupo, data_type: varchar, description: "The code of the group."}
          - {name: descricao_grupo, data_type: varchar, description: "The description of the group."}
          - {name: divisao, data_type: varchar, description: "The code of the division."}
          - {name: descricao_divisao, data_type: varchar, description: "The description of the division."}
          - {name: secao, data_type: varchar, description: "The code of the section."}
          - {name: descricao_secao, data_type: varchar, description: "The description of the section."}
          - {name: indicador_cnae_2_0, data_type: varchar, description: "1 if the subclass is in version 2.0."}
          - {name: indicador_cnae_2_1, data_type: varchar, description: "1 if the subclass is in version 2.1."}
          - {name: indicador_cnae_2_2, data_type: varchar, description: "1 if the subclass is in version 2.2."}
          - {name: indicador_cnae_2_3, data_type: varchar, description: "1 if the subclass is in version 2.3."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: populacao
        description: IBGE's population estimates, by municipality and year.
        columns:
          - {name: ano, data_type: varchar, description: "The year."}
          - {name: sigla_uf, data_type: varchar, description: "The state's abbreviation."}
          - {name: id_municipio, data_type: varchar, description: "IBGE's seven-digit id of the municipality."}
          - {name: populacao, data_type: varchar, description: "The estimated residents."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: pib
        description: IBGE's GDP in reais, by municipality and year.
        columns:
          - {name: id_municipio, data_type: varchar, description: "IBGE's seven-digit id of the municipality."}
          - {name: ano, data_type: varchar, description: "The year."}
          - {name: pib, data_type: varchar, description: "GDP in reais, at that year's prices."}
          - {name: impostos_liquidos, data_type: varchar, description: "Taxes on products, net of subsidies."}
          - {name: va, data_type: varchar, description: "Gross value added."}
          - {name: va_agropecuaria, data_type: varchar, description: "Value added by farming."}
          - {name: va_industria, data_type: varchar, description: "Value added by industry."}
          - {name: va_servicos, data_type: varchar, description: "Value added by services."}
          - name: va_adespss
            data_type: varchar
            description: Value added by public administration, defence, education, health and social security.
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: censo_2022_municipio
        description: >-
          The 2022 census: households, population, area and age, by municipality.
        columns:
          - {name: id_municipio, data_type: varchar, description: "IBGE's seven-digit id of the municipality."}
          - {name: sigla_uf, data_type: varchar, description: "The state's abbreviation."}
          - {name: domicilios, data_type: varchar, description: "Households."}
          - {name: populacao, data_type: varchar, description: "Residents."}
          - {name: area, data_type: varchar, description: "The area in km²."}
          - name: taxa_alfabetizacao
            data_type: varchar
            description: The share of residents aged 15 or more who can read and write.
          - {name: idade_mediana, data_type: varchar, description: "The residents' median age."}
          - {name: razao_sexo, data_type: varchar, description: "Men per 100 women."}
          - {name: indice_envelhecimento, data_type: varchar, description: "Elderly residents per 100 children."}
          - {name: populacao_indigena, data_type: varchar, description: "Indigenous residents."}
          - name: populacao_indigena_terra_indigena
            data_type: varchar
            description: Those of them on indigenous land.
          - {name: populacao_quilombola, data_type: varchar, description: "Quilombola residents."}
          - name: populacao_quilombola_territorio_quilombola
            data_type: varchar
            description: Those of them in quilombola territory.
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: regiao_metropolitana_2017
        description: The municipalities of each metropolitan region.
        columns:
          - {name: nome_regiao_metropolitana, data_type: varchar, description: "The region's name."}
          - {name: tipo, data_type: varchar, description: "Its type, such as RM or RIDE."}
          - name: subcategoria_metropolitana
            data_type: varchar
            description: The part of the region that the municipality is in.
          - {name: id_municipio, data_type: varchar, description: "IBGE's seven-digit id of the municipality."}
          - {name: sigla_uf, data_type: varchar, description: "The state's abbreviation."}
          - {name: legislacao, data_type: varchar, description: "The law that put it there."}
          - {name: data_legislacao, data_type: varchar, description: "That law's date."}
          - {name: geometria, data_type: varchar, description: "The municipality's outline."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: vizinhanca_municipio
        description: Pairs of municipalities that share a border, by year.
        columns:
          - {name: ano, data_type: varchar, description: "The year."}
          - {name: id_municipio_1, data_type: varchar, description: "IBGE's id of a municipality."}
          - {name: id_municipio_2, data_type: varchar, description: "IBGE's id of a neighbour."}
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
      - name: renda_responsavel_2022
        description: >-
          The household head's income in the 2022 census, by municipality. It comes from IBGE itself, and has no rows
          if IBGE's file was not available.
        config: {freshness: null}
        columns:
          - {name: cd_mun, data_type: varchar, description: "IBGE's seven-digit id of the municipality."}
          - name: v06004
            data_type: varchar
            description: The mean monthly income of the household heads who have one, in reais.
          - *arquivo_origem
          - *mes_referencia
          - *ingerido_em
