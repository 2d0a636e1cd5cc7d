"""Choosing the sites that a method acts at."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import ClassVar

from regulax.errors import InputError, unknown
from regulax.models.sites import Kind, Site
from regulax.regularizers.base import Regularizer, Task

_PLACES = {
    "input": "on the standardized {}",
    "preactivation": "before the activation of {}",
    "output": "after the activation, and any pooling, of {}",
    "branch": "on the residual branch of {}",
}


class SiteRegularizer(Regularizer):
    """A method for the sites that suit it, or for those that `sites` names.

    A name is a layer's (`"conv1"`, for its site of this method's `kind`), a site's
    (`"conv1:preactivation"`, `"input"`), or a pattern of either (`"conv*"`).

    Attributes:
        kind: Of the class: the kind of site that it suits.
        needs: Of the class: such sites in words, for the error when a model has none.
        sites: One name or several, or None for the sites that suit the method.
    """

    kind: ClassVar[Kind] = "output"
    needs: ClassVar[str] = "output sites"
    _: dataclasses.KW_ONLY
    sites: tuple[str, ...] | str | None = None

    def suits(self, site: Site) -> bool:
        """Whether the method goes there when `sites` is not given."""
        return site.kind == self.kind

    def patterns(self) -> Iterable[str] | None:
        return (self.sites,) if isinstance(self.sites, str) else self.sites

    def matches(self, pattern: str, site: Site) -> bool:
        kind = "output" if self.kind == "input" else self.kind
        whole = pattern if ":" in pattern or pattern == "input" else f"{pattern}:{kind}"
        return fnmatchcase(site.id, whole)

    def acts_at(self, site: Site) -> bool:
        if (patterns := self.patterns()) is None:
            return self.suits(site)
        return any(self.matches(pattern, site) for pattern in patterns)

    def in_words(self, sites: Sequence[Site]) -> str:
        return f"{self!r}, {placed(dict.fromkeys(filter(self.acts_at, sites), ''))}"

    def check(self, task: Task) -> None:
        super().check(task)
        for pattern in self.patterns() or ():
            if not any(self.matches(pattern, site) for site in task.sites):
                names = [s.name if s.kind == self.kind else s.id for s in task.sites]
                raise unknown("site", pattern, names)
        if not any(map(self.acts_at, task.sites)):
            raise InputError(
                f"{type(self).__name__} needs {self.needs}, and this model has none. "
                "Name others with sites=, or mark some in the model with rx.site."
            )


def placed(sites: Mapping[Site, str]) -> str:
    """`after conv1 (0.1), dense1 (0.5)`, for sites with a remark each."""
    names: dict[Kind, list[str]] = {}
    for site, remark in sites.items():
        names.setdefault(site.kind, []).append(site.name + f" ({remark})" * bool(remark))
    return "; ".join(_PLACES[kind].format(", ".join(own)) for kind, own in names.items())
