"""Compare one row of measurements with its peers and its targets."""

from typing import Any

from experiments.benchmarks.harness import OURS

Row = dict[str, Any]


def label(row: Row) -> str:
    return f"{row['feature']}, {row['interface']}, {row['size']}"


def speedups(row: Row, state: str = "warm") -> dict[str, float]:
    """Each measured peer's time over ours, the fastest peer first: "warm", "cold" or "again"."""
    theirs = "cold" if state == "again" else state  # The peers keep nothing between processes.
    if not (ours := row["contenders"][OURS].get(state)):
        return {}
    times = {name: one[theirs] for name, one in row["contenders"].items() if theirs in one and name != OURS}
    return {name: times[name] / ours for name in sorted(times, key=times.__getitem__)}


def targets(row: Row) -> dict[str, float]:
    """The warm speed-up aimed for over each measured peer that has a target."""
    peers = list(speedups(row))
    if isinstance(row["target"], dict):
        return {name: row["target"][name] for name in peers if name in row["target"]}
    return dict.fromkeys(peers[:1], float(row["target"])) if row["target"] else {}


def gaps(rows: list[Row]) -> list[tuple[float, str]]:
    """Rank the losses and missed targets by the factor that would close them, the widest first."""
    found = []
    for row in rows:
        for state, wanted in (("warm", targets(row)), ("cold", {})):
            reached = speedups(row, state)
            shortfall = {name: wanted.get(name, 1) / reached[name] for name in reached}
            peer = max(shortfall, key=shortfall.__getitem__, default=None)
            if peer and shortfall[peer] > 1:
                gap = f"{state} {reached[peer]:.2f}× {peer}, wanted {wanted.get(peer, 1):g}×"
                found.append((shortfall[peer], f"{label(row)}: {gap}"))
    return sorted(found, reverse=True)
