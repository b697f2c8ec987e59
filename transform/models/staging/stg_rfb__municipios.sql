{{ select_rfb_lookup('municipios', width=4) }}
