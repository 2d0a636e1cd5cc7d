"""`Dataset`: decoded examples of all splits, in an order that depends on their content alone."""

import dataclasses
from typing import Any

import numpy as np

from regulax.data.examples import SPLIT_NAMES


@dataclasses.dataclass(frozen=True)
class Findings:
    """What loading came across, in the detail that `regulax inspect` shows."""

    sizes: list[list[int]]  # [height, width, number of images], commonest first
    skipped: dict[str, str]  # path -> reason
    copies: list[dict[str, str]]  # for each set of identical examples, place -> class
    near_copies: list[dict[str, str]]  # the same for images that are alike, largest set first
    swallowed: list[str]  # classes that could be split only by parting near copies


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    inputs: np.ndarray  # (n, h, w, c) or (n, features); a read-only map of a .npy file
    labels: np.ndarray  # int32 indices into `classes`
    origins: np.ndarray  # the split that each row has on disk: TRAIN, VALIDATION or TEST
    left_out: np.ndarray  # rows that would leak, and that no split uses
    copied: np.ndarray  # rows with a near copy in an earlier one of the data's own splits
    groups: np.ndarray | None  # rows with the same number stay together; None if all are apart
    classes: tuple[str, ...]
    fingerprint: str
    notes: tuple[str, ...]
    preprocessing: dict[str, Any]  # what `read_images` needs to treat new files alike
    findings: Findings
    lease: object = None  # while it lives, the cache keeps `inputs`

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs.shape[1:]

    @property
    def is_image(self) -> bool:
        return self.inputs.ndim == 4

    @property
    def scale(self) -> float:
        """`inputs * scale` puts images in [0, 1], and leaves features as they are."""
        return 1 / self.preprocessing.get("white", white(self.inputs.dtype))

    def groups_of(self, rows: np.ndarray) -> np.ndarray:
        """The number of each row's group. A row that stands alone has its own."""
        return rows if self.groups is None else self.groups[rows]

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """split -> class -> number of examples, as on disk."""
        counts = {}
        for origin in np.unique(self.origins):
            numbers = np.bincount(self.labels[self.origins == origin], minlength=len(self.classes))
            counts[SPLIT_NAMES[origin]] = dict(zip(self.classes, numbers.tolist(), strict=True))
        return counts

    def __repr__(self) -> str:
        return f"<Dataset of {len(self.labels)} x {self.shape}, {len(self.classes)} classes>"


def white(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind == "u" else 1
