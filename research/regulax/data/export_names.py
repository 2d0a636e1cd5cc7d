"""Which files are forms of one photo, or frames of one video, by the names that tools give."""

import re
from collections import defaultdict
from collections.abc import Sequence

# The parts to strike from a name. None is a bare number: "scan (2)" is another scan.
_TOOLS = re.compile(
    r"_(?:jpe?g|png|bmp|webp|tiff?|heic)(?=\.rf\.)|\.rf\.[0-9a-f]{32}"  # Roboflow
    r"|^.*_original_(?=.+_[0-9a-f-]{36}$)|\.\w+_[0-9a-f-]{36}$"  # Augmentor
    r"|(?<=[-_.](?:mp4|mov|avi|mkv))[-_#](?:t=)?\d+|(?<![a-z])frame[-_ ]?\d+"
)
_CHANGES = re.compile(
    r"(?<=.)[-_ ](?:(?:aug(?:mented|mentation)?|flip(?:ped|lr|tb|ud)?|[hv]flip|mirror(?:ed)?"
    r"|rot(?:ated?)?|blur(?:red)?|resized|edited)[-_]?\d*|\d+deg)(?![a-z0-9])"
    r"|^(?:aug(?:mented)?[-_]?\d*|rotated_by_\d+|(?:vertical|horizontal)_flip)_"
    r"|[-_ ]+copy(?: \(?\d+\)?)?$"
)


def families(paths: Sequence[str], classes: Sequence[str]) -> list[tuple[str, str] | None]:
    """For each file, a key that its relatives share, or None."""
    folders, names = zip(*(path.lower().rpartition("/")[::2] for path in paths), strict=True)
    homes = defaultdict(set)
    for name, folder, owner in zip(names, folders, classes, strict=True):
        homes[owner, name].add(folder)
    # Where numbering starts anew in each folder, a name means something only within its own.
    restarting = {owner for (owner, _), found in homes.items() if len(found) > 1}
    keys, certain, changed, plain = [], set(), set(), set()
    for name, folder, owner in zip(names, folders, classes, strict=True):
        stem, by_tools = _TOOLS.subn("", name.rpartition(".")[0] or name)
        stem, changes = _CHANGES.subn("", stem)
        keys.append(key := (folder if owner in restarting else owner, stem))
        # "apple_rot_1" is no rotation, unless there is an "apple" or a number names the photo.
        is_certain = by_tools or (changes and re.search(r"\d", stem))
        (certain if is_certain else changed if changes else plain).add(key)
    related = certain | (changed & plain)
    return [key if key in related else None for key in keys]
