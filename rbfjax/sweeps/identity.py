"""What a folder's trials were made from, and whether a new run may add to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from rbfjax.files import PathLike
from rbfjax.sweeps.grid import Point, labels, values
from rbfjax.sweeps.provenance import fingerprints
from rbfjax.sweeps.store import FAILURE, Description, Record

# How a message calls the facts whose names are not plain.
_FACTS = {
    "grid": "settings",
    "n_folds": "folds",
    "n_rounds": "rounds of halving",
    "metric": "targets or scores",
}


class Identity:
    """`facts` must be as stored. `objects`, and the values in `points`, may be added to but not changed."""

    def __init__(
        self,
        folder: PathLike | None,
        facts: Description,
        objects: Mapping[str, Any],
        points: Sequence[Point],
        force: bool = False,
    ) -> None:
        self.folder, self._facts, self._force = folder, facts, force
        self._labels = {label for point in points for label in labels(point).values()}
        self._objects = dict(objects) | {
            f"{name}[{labels(point)[name]!r}]": value
            for point in points
            for name, value in values(point).items()
            if isinstance(value, str) or value is not point[name]
        }
        self._first = self._hashes()
        self._kept: dict[str, str | None] = dict(self._first)

    def _hashes(self) -> dict[str, str]:
        return {} if self.folder is None else fingerprints(self._objects, self._labels)

    def reconcile(self, stored: Description, records: list[Record]) -> Description:
        """The folder's description from now on, unless it was made from something else."""
        kind = stored.get("kind", "sweep")
        if stored and kind != self._facts["kind"]:
            raise ValueError(
                f"{self.folder} holds a {kind}, not a {self._facts['kind']}. Choose another folder."
            )
        refusal = f"{self.folder} holds a {kind} that was made with other"
        for name, value in stored.items():
            # The complete settings follow from the grid, and later releases have more of them.
            if name not in ("code", "settings") and self._facts.get(name) != value:
                raise ValueError(
                    f"{refusal} {_FACTS.get(name, name)}. Repeat that {kind} exactly to resume it, "
                    "or choose another folder."
                )
        earlier = stored.get("code", {})
        if kind == "study":  # A method that has only ever failed may be mended.
            used = {label for r in records if FAILURE not in r for label in r["settings"].values()}
            unused = [f"[{label!r}]" for label in self._labels - used]
            earlier = {path: old for path, old in earlier.items() if not any(u in path for u in unused)}
        changed = [path for path, old in earlier.items() if old and self._first.get(path, old) != old]
        if changed and not self._force:
            remedy = ", or give force=True if its results still hold" if kind == "study" else ""
            raise ValueError(
                f"{refusal} code or data: {changed[0]} has changed. Choose another folder{remedy}."
            )
        self._kept = earlier | self._kept | {path: None for path, old in earlier.items() if old is None}
        return self._facts | {"code": self._kept}

    def without_state(self) -> Description:
        """The description without what the trials themselves have changed, such as a cache or a counter."""
        now = self._hashes()
        self._kept = self._kept | {
            path: None for path, first in self._first.items() if now.get(path) != first
        }
        return self._facts | {"code": self._kept}
