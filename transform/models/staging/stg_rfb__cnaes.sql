{{ select_rfb_lookup('cnaes', width=7) }}
