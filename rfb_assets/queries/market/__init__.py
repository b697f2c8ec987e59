"""Market queries: CNAE search, municipality rankings, market gaps, studies, comparisons and suggestions."""
