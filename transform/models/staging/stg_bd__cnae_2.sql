select
    trim_to_null(secao) as codigo_secao,
    trim_to_null(descricao_secao) as descricao_secao,
    pad_code(divisao, 2) as codigo_divisao,
    trim_to_null(descricao_divisao) as descricao_divisao,
    pad_code(grupo, 3) as codigo_grupo,
    trim_to_null(descricao_grupo) as descricao_grupo,
    pad_code(classe, 5) as codigo_classe,
    trim_to_null(descricao_classe) as descricao_classe,
    pad_code(subclasse, 7) as codigo_subclasse,
    trim_to_null(descricao_subclasse) as descricao_subclasse
from ({{ select_one_row_per_key('bd', 'cnae_2', ['parse_lookup_code(subclasse, 7)']) }})
