"""Generate deterministic months in the sources' formats, for the demo, the tests and the benchmark."""

from rfb_assets.synthetic.generator import GeneratedMonth, generate_demo, generate_months

__all__ = ["GeneratedMonth", "generate_demo", "generate_months"]
