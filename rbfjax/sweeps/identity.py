"""What a folder's trials were made from, and whether a new run may add to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from rbfjax.files import PathLike
from rbfjax.sweeps.grid import Point, labels, values
from rbfjax.sweeps.provenance import fingerprints
from rbfjax.sweeps.schedule import TrialPlan
from rbfjax.sweeps.store import FAILURE, Description, Record


class Identity:
    """`facts` must be as stored. `objects`, and the values in `points`, may be added to but not changed.

    A sweep's `plan` replaces the stored one, and takes over its trials.
    """

    def __init__(
        self,
        folder: PathLike | None,
        facts: Description,
        objects: Mapping[str, Any],
        points: Sequence[Point],
        force: bool = False,
        plan: TrialPlan | None = None,
    ) -> None:
        self.folder, self._facts, self._force, self._plan = folder, facts, force, plan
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

    def reconcile(self, stored: Description, records: list[Record]) -> tuple[Description, list[Record]]:
        """The folder's description and records from now on, unless it was made from something else."""
        kind = stored.get("kind", "sweep")
        if stored and kind != self._facts["kind"]:
            raise ValueError(
                f"{self.folder} holds a {kind}, not a {self._facts['kind']}. Choose another folder."
            )
        refusal = f"{self.folder} holds a {kind} that was made with other"
        for name, value in self._facts.items():
            if stored.get(name, value) != value:
                raise ValueError(
                    f"{refusal} {'targets or scores' if name == 'metric' else name}. "
                    "Only settings and seeds can be added to it. Choose another folder."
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
        if self._plan:
            described, records = self._plan.take_over(stored, records)
            self._facts = self._facts | described
        return self._facts | {"code": self._kept}, records

    def without_state(self) -> Description:
        """The description without what the trials themselves have changed, such as a cache or a counter."""
        now = self._hashes()
        self._kept = self._kept | {
            path: None for path, first in self._first.items() if now.get(path) != first
        }
        return self._facts | {"code": self._kept}
