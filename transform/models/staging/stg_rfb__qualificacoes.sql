{{ select_rfb_lookup('qualificacoes', width=2) }}
