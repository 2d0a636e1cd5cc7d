"""From what is on a user's disk to arrays and splits. Nothing here imports JAX."""

from regulax.data.dataset import Dataset, read_rows, standardization
from regulax.data.loading import DEFAULT_MAX_SIDE, load, median_size, read_arrays, read_images
from regulax.data.spec import Data
from regulax.data.splits import Part, Split, caveats, copied_test, split, split_notes

__all__ = [
    "DEFAULT_MAX_SIDE",
    "Data",
    "Dataset",
    "Part",
    "Split",
    "caveats",
    "copied_test",
    "load",
    "median_size",
    "read_arrays",
    "read_images",
    "read_rows",
    "split",
    "split_notes",
    "standardization",
]
