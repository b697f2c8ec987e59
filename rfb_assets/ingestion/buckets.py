"""Assign records to buckets by CNPJ root, so that dbt can join one bucket at a time."""

import numpy as np
import numpy.typing as npt

from rfb_assets.identifiers import BUCKET_COUNT, ROOT_LENGTH, get_bucket
from rfb_assets.ingestion.csv_fields import QUOTE, FieldBuffer


def compute_buckets(fields: FieldBuffer) -> npt.NDArray[np.uint8]:
    """Return `get_bucket` of each record's root, after the trimming and zero-padding that the staging models apply."""
    prefixes = fields.get_record_prefixes(ROOT_LENGTH)
    # The vectorized form of `get_bucket`. A byte below "0" wraps around, so it goes to the last bucket too.
    buckets: npt.NDArray[np.uint8] = np.minimum(prefixes[:, 0] - ord("0"), BUCKET_COUNT - 1)
    # Normalization can change a root's first character only if it has a space, an early quote or a non-ASCII byte.
    needs_normalization = prefixes.view(np.int8) <= QUOTE
    for row_index in np.flatnonzero(needs_normalization.view(np.uint64)).tolist():
        root = fields.get_first_field(row_index).strip(" ")
        buckets[row_index] = get_bucket(root and root.rjust(ROOT_LENGTH, "0"))
    return buckets
