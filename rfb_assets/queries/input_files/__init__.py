"""Parse CNPJ lists from text files and workbooks. `cnpj_lists.py` is the entry point."""
