select
    count(*) as total,
    count(*) filter (eh_ativa) as ativos,
    count(*) filter (is_closed(sk_situacao_cadastral)) as baixados,
    total - ativos - baixados as outros_inativos,
    count(*) filter (eh_ativa and mei is null) as mei_desconhecido,
    count(*) filter (eh_ativa and mei) as mei,
    avg(idade_anos::decimal(9, 1)) as idade_media,
    median(idade_anos) as idade_mediana
from ${competitors_table}
