"""Documents of earlier formats, brought up to date in memory. Their files are never changed."""

from collections.abc import Callable
from typing import Any

from regulax.store.record import Record


def upgraded_manifest(content: dict[str, Any], read: Callable[[str], Record | None]) -> None:
    """From format 1. Its records lack only fields that have defaults."""
    content["format"] = 2
    for setting in content["settings"]:
        if any(arm.get("ranges") or arm.get("trials") for arm in setting["arms"]):
            setting["search"] = "once"
        if groups := setting.get("test_groups"):
            # They were those of the setting's own test set, which an arm without changes has.
            arms = sorted(setting["arms"], key=lambda arm: bool(arm.get("changes")))
            records = (read(run) for arm in arms for run in arm.get("runs", {}).values())
            examples = next((own.test.examples for own in records if own and own.test), "")
            setting["groups"] = {examples: groups}
