"""Named random streams: a draw depends on the seed and a name, never on other draws."""

import zlib

import numpy as np


def stream_number(name: str) -> int:
    """The number folded into a key for `name`; unlike `hash`, the same in every process."""
    return zlib.crc32(name.encode())


def host_stream(seed: int, name: str, step: int = 0) -> np.random.Generator:
    """A generator for draws made outside compiled code: splits, label noise and batch order."""
    return np.random.default_rng([seed, stream_number(name), step])
