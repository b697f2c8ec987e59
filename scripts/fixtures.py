"""Write two small synthetic months, 2026-08 and 2026-09, to ./fonte/rfb, and their BD tables to ./fonte/bd."""

from pathlib import Path

from rfb_assets.month import Month
from rfb_assets.synthetic import generate_months

for generated in generate_months(Path("fonte"), first_month=Month("2026-08"), months=2, establishments=20_000):
    print(f"fonte/rfb/{generated.month}: {generated.row_counts['estabelecimentos']:,} establishments")
