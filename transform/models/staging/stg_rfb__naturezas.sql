{{ select_rfb_lookup('naturezas', width=4) }}
