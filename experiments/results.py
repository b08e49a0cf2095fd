"""What an experiment returns, and how it is written, read and compared."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "results"


class Unavailable(Exception):
    """Data or an optional peer is missing. The run reports it and keeps the committed result."""


@dataclass(frozen=True)
class Tolerance:
    """A fresh number agrees when |fresh − committed| ≤ absolute + relative · |committed|."""

    relative: float = 0.05
    absolute: float = 1e-6


@dataclass(frozen=True)
class Result:
    """The outcome of one experiment. The dicts nest freely and may hold NumPy or JAX arrays.

    Attributes:
        settings: Everything that was chosen rather than measured.
        seeds: The seeds of all random draws.
        numbers: The scores claimed. A rerun must give them again, within `tolerance`.
        drawing: Curves, paths and grids that only the figure needs. They are not compared.
        timings: Seconds, and whatever else depends on the machine. They are not compared.
        data: A `fingerprint` for each data set used.
        peers: Further installed distributions whose versions matter.
    """

    settings: dict[str, Any]
    seeds: list[int]
    numbers: dict[str, Any]
    drawing: dict[str, Any] = field(default_factory=dict)
    timings: dict[str, Any] = field(default_factory=dict)
    data: dict[str, str] = field(default_factory=dict)
    peers: tuple[str, ...] = ()
    tolerance: Tolerance = Tolerance()


def fingerprint(*arrays: ArrayLike) -> str:
    """Hash numeric arrays by shape and single-precision value, which platforms agree on."""
    digest = hashlib.sha256()
    for array in arrays:
        values = np.asarray(array, dtype="<f4")
        digest.update(repr(values.shape).encode() + values.tobytes())
    return digest.hexdigest()[:16]


def device() -> str:
    """Describe what JAX computes on."""
    from rbfjax.sweeps import provenance  # Peers are timed in processes that must not load JAX.

    return provenance.device()


def record(result: Result, device_name: str | None = None) -> dict[str, Any]:
    """Return the result as its file holds it: plain values, with the versions and the device."""
    from rbfjax.sweeps.provenance import versions

    return _plain(
        {
            "settings": result.settings,
            "seeds": result.seeds,
            "data": result.data,
            "versions": versions(*result.peers),
            "device": device_name or device(),
            "tolerance": asdict(result.tolerance),
            "numbers": result.numbers,
            "timings": result.timings,
            "drawing": result.drawing,
        }
    )


def write(name: str, content: dict[str, Any], folder: Path = RESULTS) -> None:
    """Write a `record` to NAME.json, whole or not at all."""
    from rbfjax.files import write_text

    path = folder / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, _json(content) + "\n")


def read(name: str, folder: Path = RESULTS) -> dict[str, Any]:
    """Read the `record` in NAME.json."""
    return json.loads((folder / f"{name}.json").read_text(encoding="utf-8"))


def differences(fresh: dict[str, Any], committed: dict[str, Any]) -> list[str]:
    """List where two records disagree: in what was asked at all, or in a number beyond the tolerance."""
    found = []
    for section in ("settings", "seeds", "data", "numbers"):
        tolerance = Tolerance(**committed["tolerance"]) if section == "numbers" else Tolerance(0, 0)
        new, old = dict(_leaves(fresh[section], section)), dict(_leaves(committed[section], section))
        for place in old | new:
            now, before = new.get(place, "absent"), old.get(place, "absent")
            if not _agree(now, before, tolerance):
                found.append(f"{place}: {now}, committed {before}")
    return found


def _agree(fresh: Any, committed: Any, tolerance: Tolerance) -> bool:
    if type(fresh) in (int, float) and type(committed) in (int, float):
        return abs(fresh - committed) <= tolerance.absolute + tolerance.relative * abs(committed)
    return fresh == committed


def _leaves(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{place}/{key}")
    else:
        yield place, value


def _plain(value: Any) -> Any:
    """Convert to JSON's types. Floats keep seven digits; NaN and infinity, which JSON lacks, become null."""
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return value


def _json(value: Any, indent: str = "") -> str:
    """Give each key a line and keep each array on one, so that files stay short and diffs readable."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        lines = (f"{inner}{_json(key)}: {_json(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return (
            "[\n" + ",\n".join(inner + json.dumps(row, ensure_ascii=False) for row in value) + f"\n{indent}]"
        )
    return json.dumps(value, ensure_ascii=False)
