"""Find establishments by name: the candidates come from the name index, and are scored here."""
