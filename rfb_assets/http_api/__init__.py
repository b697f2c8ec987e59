"""The HTTP API: the queries under /api/v1, and minha-receita's response schema under /api/cnpj/v1."""
