"""A copy of the code that a study imports from outside its environment."""

import shutil
import sys
from pathlib import Path

from regulax.execution.bytecode import is_installed

_LARGEST_FILE = 2**20  # beyond that it is data, which stays where it is


def snapshot(target: Path) -> None:
    """Copy local modules and packages, and all modules beside the study, for late imports."""
    target.mkdir(parents=True)
    for sibling in Path(sys.path[0]).glob("*.py"):
        shutil.copy(sibling, target)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__file__", None)
        if not file or name.startswith("__") or is_installed(name) or not Path(file).is_file():
            continue
        place = target.joinpath(*name.split("."))
        place.parent.mkdir(parents=True, exist_ok=True)
        if Path(file).stem != "__init__":
            shutil.copy(file, place.with_name(Path(file).name))
        elif not (place / "__init__.py").exists():
            shutil.copytree(Path(file).parent, place, ignore=_not_code, dirs_exist_ok=True)


def _not_code(folder: str, names: list[str]) -> list[str]:
    def skipped(path: Path) -> bool:
        if path.is_dir():
            return not (any(path.glob("*.py")) or path.name == "templates")
        return not path.exists() or path.stat().st_size > _LARGEST_FILE

    return [name for name in names if name.startswith(".") or skipped(Path(folder, name))]
