{{ select_rfb_lookup('paises', width=3) }}
