"""Which images are near copies of each other, by content and by the names that tools give.

No distance alone parts copies from look-alikes: two writers' ones are closer than a photo and its
rotation. So a pair counts if it is far closer than either image is to its other neighbours and to
its class, or if it is nearly the same even in its fine detail. docs/data.md has the errors.
"""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from regulax.data import scratch

LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
_SMALLEST_SIDE = 16
WAVES = 16  # along each side
_COARSE = 8
_NEIGHBOURS, _CANDIDATES = 12, 4
_TREES, _LEAF = 5, 256
_CHUNK = 4096
_FEWEST_STEPS = 4

# The parts to strike from a name. None is a bare number: "scan (2)" is another scan.
_TOOLS = re.compile(
    r"_(?:jpe?g|png|bmp|webp|tiff?|heic)(?=\.rf\.)|\.rf\.[0-9a-f]{32}"  # Roboflow
    r"|^.*_original_(?=.+_[0-9a-f-]{36}$)|\.\w+_[0-9a-f-]{36}$"  # Augmentor
    r"|(?<=[-_.](?:mp4|mov|avi|mkv))[-_#](?:t=)?\d+|(?<=\w[-_ .])frame[-_ ]?\d+"
)
_CHANGES = re.compile(
    r"(?<=.)[-_ ](?:(?:aug(?:mented|mentation)?|flip(?:ped|lr|tb|ud)?|[hv]flip|mirror(?:ed)?"
    r"|rot(?:ated?)?|blur(?:red)?|resized|edited)(?:\d*|[-_]\d\d?)|\d+deg)(?![a-z0-9]|[-_]\d)"
    r"|^(?:aug(?:mented)?[-_]?\d*|rotated_by_\d+|(?:vertical|horizontal)_flip)_"
    r"|[-_ ]+copy(?: \(?\d+\)?)?$"
)
_NUMBERED = re.compile(r"(.*?)(\d{1,18})(\D*)")
_MOST_FORMS = 20


class Links(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    distance: np.ndarray


def spectrum(pixels: np.ndarray) -> np.ndarray:
    """The lowest cosine waves of the grey image, alike at any size, brightness and contrast."""
    if min(pixels.shape[:2]) < _SMALLEST_SIDE:
        return np.zeros((WAVES, WAVES), np.float16)
    # Some hundred samples along a side are enough, and a photo may have thousands.
    pixels = pixels[:: max(1, pixels.shape[0] // 400), :: max(1, pixels.shape[1] // 400)]
    weights = LUMA if pixels.shape[2] == 3 else (1,) * pixels.shape[2]
    grey = pixels.astype(np.float32) @ np.array(weights, np.float32)
    down, across = _waves(grey.shape[0]), _waves(grey.shape[1])
    grey -= grey.flat[0]  # a blank image then gives exactly 0
    waves = down @ (grey - down[0] @ grey @ across[0]) @ across.T
    return (waves / (np.linalg.norm(waves) or 1)).astype(np.float16)


@functools.lru_cache(1024)
def _waves(length: int) -> np.ndarray:
    """They fade toward the borders, where a shift or a rotation fills in other pixels."""
    places = (np.arange(length) + 0.5) / length
    window = np.sin(np.pi * places)
    waves = np.cos(np.pi * np.arange(WAVES)[:, None] * places) * window / window.sum()
    return waves.astype(np.float32)


def near_copies(spectra: np.ndarray, labels: np.ndarray) -> Links:
    """Pairs of rows, among images of which no two are identical."""
    rows = np.flatnonzero(spectra.any(axis=(1, 2)))
    if len(rows) < 2:
        return Links(rows[:0], rows[:0], np.zeros(0))
    labels = labels[rows]
    coarse = _coarse(spectra[rows, :_COARSE, :_COARSE])
    with threadpool_limits(1):  # on such small products, more threads only wait for each other
        others, gaps = _neighbours(scratch.mapped(_unturned, coarse, "f4").reshape(len(rows), -1))
    crowds, varieties = gaps[:, -1], _varieties(coarse, labels)
    first, place = np.nonzero(gaps[:, :_CANDIDATES] < 0.5)
    second = others[first, place]
    distance, detail = np.empty((2, len(first)), np.float32)
    for start in range(0, len(first), _CHUNK):
        a, b = first[chunk := slice(start, start + _CHUNK)], second[chunk]
        turnable = labels[a] == labels[b]  # a mirrored b is a d
        distance[chunk] = _distance(coarse[a], coarse[b], turnable)
        fine = [_weighted(spectra[rows[own]], 2) for own in (a, b)]
        detail[chunk] = _distance(fine[0], fine[1], turnable)
    crowd, variety = (np.minimum(own[first], own[second]) for own in (crowds, varieties))
    # These limits are empirical: experiments/benchmarks/copies.py measures what they find.
    stands_out = distance < crowd * np.maximum(0.9 * np.sqrt(crowd), 0.5)
    close = distance < np.maximum(0.36 * variety, 0.1)
    same = (distance < 0.15 * variety**2) | (detail < np.maximum(0.2 * variety, 0.12))
    found = (stands_out & close) | same
    return Links(rows[first[found]], rows[second[found]], distance[found])


def next_frames(spectra: np.ndarray, labels: np.ndarray, series: list[list[int]]) -> Links:
    """Neighbours that are alike, in those series of rows where most are, as in a video."""
    series = [rows for rows in series if len(rows) > _FEWEST_STEPS]
    if not series:
        return Links(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    coarse = _coarse(spectra)
    first, second = (np.concatenate([rows[own] for rows in series]) for own in np.s_[:-1, 1:])
    distance = _apart(coarse, first, second)
    usual = np.sqrt(2 * _varieties(coarse, labels)[first].clip(0))  # between two of the class
    owner = np.repeat(np.arange(len(series)), [len(rows) - 1 for rows in series])
    is_video = 2 * np.bincount(owner, distance < 0.5 * usual) > np.bincount(owner)
    # A long step is a cut, unless the frames before and after one odd frame are alike.
    across = _apart(coarse, first[:-1], second[1:])
    bridged = (across < 0.7 * usual[1:]) & (np.diff(owner) == 0)
    found = is_video[owner] & (
        (distance < 0.7 * usual) | np.r_[bridged, False] | np.r_[False, bridged]
    )
    return Links(first[found], second[found], distance[found])


def related_files(
    paths: Sequence[str], labels: Sequence[int]
) -> tuple[np.ndarray, list[list[int]]]:
    """(pairs of files that are forms of one original, series of files that differ by a number)."""
    folders, names = zip(*(path.lower().rpartition("/")[::2] for path in paths), strict=True)
    scopes = _scopes(folders, names, labels)
    families, series = defaultdict(list), defaultdict(list)
    tooled, changed, plain = (set[tuple[object, str]]() for _ in range(3))
    for index, (name, scope) in enumerate(zip(names, scopes, strict=True)):
        whole = name.rpartition(".")[0] or name
        stem, by_tools = _TOOLS.subn("", whole)
        stem, changes = _CHANGES.subn("", stem)
        families[scope, stem].append(index)
        (tooled if by_tools else changed if changes else plain).add((scope, stem))
        if parts := _NUMBERED.fullmatch(whole):
            series[scope, parts[1], parts[3]].append((int(parts[2]), index))
    # "apple_rot_1" is no rotation, unless there is an "apple", or a number names the photo.
    numbered = {k for k in changed if re.search(r"\d", k[1]) and len(families[k]) <= _MOST_FORMS}
    related = tooled | numbered | (changed & plain)
    pairs = [p for key, own in families.items() if key in related for p in itertools.pairwise(own)]
    runs = [[index for _, index in sorted(own)] for own in series.values()]
    return np.array(pairs, int).reshape(-1, 2), runs


def _scopes(folders: Sequence[str], names: Sequence[str], labels: Sequence[int]) -> list[object]:
    """Within what a name means one thing: its class, or its folder if each numbers anew."""
    uses, shared = Counter(zip(labels, names, strict=True)), defaultdict(list)
    for folder, name, label in zip(folders, names, labels, strict=True):
        shared[label, folder].append(uses[label, name] > 1)
    anew = {label for (label, _), own in shared.items() if 2 * sum(own) >= len(own)}
    return [folder if own in anew else own for folder, own in zip(folders, labels, strict=True)]


def _varieties(spectra: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """One minus each image's mean cosine with its class: 1 for photos, and far less for digits."""
    points = spectra.reshape(len(spectra), -1)
    sums = np.stack([np.bincount(labels, wave) for wave in points.T], axis=1).astype(np.float32)
    others = np.bincount(labels)[labels] - 1
    return np.minimum(1 - (np.einsum("ij,ij->i", points, sums[labels]) - 1) / others.clip(1), 1)


def _coarse(spectra: np.ndarray) -> np.ndarray:
    return scratch.mapped(lambda own: _weighted(own, 1), spectra[:, :_COARSE, :_COARSE], "f4")


def _apart(coarse: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance within each pair of rows, as they stand."""
    pairs = (scratch.taken(coarse, rows) for rows in (first, second))
    return _chord(np.einsum("ijk,ijk->i", *pairs))


def _weighted(spectra: np.ndarray, power: float) -> np.ndarray:
    """Photos have most of their energy in the longest waves, which say least about them."""
    frequency = np.hypot(*np.indices(spectra.shape[1:], np.float32))
    weighted = spectra * frequency**power
    return weighted / np.maximum(np.linalg.norm(weighted, axis=(1, 2), keepdims=True), 1e-12)


def _unturned(spectra: np.ndarray) -> np.ndarray:
    """Points that no mirror or quarter turn moves, and that are never further apart than before."""
    sizes, upper = abs(spectra), np.triu(np.ones(spectra.shape[1:], bool))
    swapped = sizes.swapaxes(1, 2)
    return np.where(upper, np.maximum(sizes, swapped), np.minimum(sizes, swapped))


def _distance(first: np.ndarray, second: np.ndarray, turnable: np.ndarray) -> np.ndarray:
    """Between unit spectra; where `turnable`, the least over mirrors and quarter turns."""
    odd = (-1) ** np.arange(first.shape[1])
    mirrors = np.array([np.outer(odd**down, odd**across) for down in (0, 1) for across in (0, 1)])
    signs = mirrors.reshape(4, -1).T.astype(np.float32)
    products = (first * own for own in (second, second.swapaxes(1, 2)))
    cosines = np.hstack([own.reshape(len(first), -1) @ signs for own in products])
    return _chord(np.where(turnable, cosines.max(1), cosines[:, 0]))


def _chord(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))


def _neighbours(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's nearest others and their distances, nearest first, from random trees."""
    count, stream = min(_NEIGHBOURS, len(points) - 1), np.random.default_rng(0)
    others, cosines = np.full((len(points), count), -1), np.full((len(points), count), -1, "f4")
    for _ in range(_TREES if len(points) > _LEAF else 1):
        for leaf in _leaves(points, np.arange(len(points)), stream):
            near = points[leaf] @ points[leaf].T
            np.fill_diagonal(near, -2)
            places = np.argpartition(near, -count)[:, -count:]
            found, closeness = leaf[places], np.take_along_axis(near, places, 1)
            closeness[(found[..., None] == others[leaf][:, None]).any(2)] = -2
            found, closeness = np.c_[others[leaf], found], np.c_[cosines[leaf], closeness]
            best = np.argsort(-closeness)[:, :count]
            others[leaf] = np.take_along_axis(found, best, 1)
            cosines[leaf] = np.take_along_axis(closeness, best, 1)
    return others, _chord(cosines)


def _leaves(
    points: np.ndarray, rows: np.ndarray, stream: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve the rows along the line through two of them, until few are left."""
    if len(rows) <= _LEAF:
        yield rows
        return
    start, end = points[stream.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(points[rows] @ (end - start))], 2):
        yield from _leaves(points, half, stream)
