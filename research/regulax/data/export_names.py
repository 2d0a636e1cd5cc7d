"""Which files are forms of one photo, or frames of one video, by the names that tools give."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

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
