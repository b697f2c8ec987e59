{{ select_rfb_lookup('motivos', width=2) }}
