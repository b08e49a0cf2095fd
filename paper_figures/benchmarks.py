"""The speed table, from every file in results/benchmarks/."""

from typing import Any

from experiments.benchmarks.comparison import Row, speedups, targets
from experiments.benchmarks.harness import OURS
from paper_figures.table import Table

HEADER = [
    "feature",
    "interface",
    "input",
    "fastest peer",
    "warm",
    "cold",
    "MB",
    "warm ×",
    "cold ×",
    "again ×",
    "target ×",
]

HEADLINES = (
    "GRNN predict",
    "Loss and gradient",
    "fit_many with intervals",
    "RBFInterpolator fit",
    "Iterative fit and evaluation, 3-D",
    "Levenberg–Marquardt",
    "Sweep of Adam trials, odd sizes",
    "RBFRegressor fit",
)


def tables(areas: dict[str, Any]) -> dict[str, Table]:
    rows = [row for result in areas.values() for row in result["timings"]["cases"]]
    sampled = [row for row in rows if "samples" in row["contenders"][OURS]]
    rows = [row for row in rows if row not in sampled]
    machines = sorted({f"{result['device']}, JAX {result['versions']['jax']}" for result in areas.values()})
    caption = (
        "Warm, cold and MB read rbfjax / fastest peer. Times are seconds. A speed-up under 1 is a loss. "
        f"Measured on: {'; '.join(machines)}."
    )
    return {
        "benchmarks": Table(HEADER, [_cells(row) for row in rows], caption, labels=4),
        "benchmarks-headlines": _headlines(rows, machines),
        "benchmarks-rate": _rates([row for row in rows if row.get("operations")]),
        "benchmarks-process": _growth(sampled),
    }


def _growth(rows: list[Row]) -> Table:
    """The most that a process held in each third of a long run."""
    cells = []
    for row in rows:
        samples = row["contenders"][OURS]["samples"]
        thirds = [samples[k * len(samples) // 3 : (k + 1) * len(samples) // 3] for k in range(3)]
        peaks = (
            " / ".join(_short(max(s[name] for s in third)) for third in thirds) for name in ("maps", "mb")
        )
        cells.append([row["feature"], row["shape"], *peaks])
    caption = "The most that the process held in the first, second and last third of the run."
    return Table(["job", "input", "memory maps", "MB"], cells, caption, labels=2)


def _headlines(rows: list[Row], machines: list[str]) -> Table:
    """The `HEADLINES` at their usual size, each against its fastest peer."""
    cells: dict[str, list[str]] = {}
    for row in rows:
        warm, cold = speedups(row), speedups(row, "cold")
        if warm and row["feature"] in HEADLINES and row["size"] == "usual":
            peer = min(warm, key=warm.__getitem__)
            states = warm, cold, speedups(row, "again")
            ratios = [f"{_short(min(state.values()))}×" if state else "" for state in states]
            cells.setdefault(row["feature"], [row["feature"], row["shape"], peer, *ratios])
    caption = f"The fastest peer's time over ours. A run is a new process. {'; '.join(machines)}."
    return Table(
        ["job", "input", "peer", "warm", "first run", "second run"], list(cells.values()), caption, labels=3
    )


def _rates(rows: list[Row]) -> Table:
    """The rate of each job's matrix products, as a share of the best rate that anything reached."""
    best = max(
        (r["operations"] / c["warm"] for r in rows for c in r["contenders"].values() if "warm" in c),
        default=0,
    )
    rates = [row["operations"] / row["contenders"][OURS]["warm"] for row in rows]
    cells = [
        [row["feature"], row["shape"], _short(rate / 1e9), f"{100 * rate / best:.0f}"]
        for row, rate in zip(rows, rates, strict=True)
    ]
    caption = f"The machine's best float32 matrix product ran at {best / 1e9:.0f} GFLOP/s."
    return Table(["job", "input", "GFLOP/s", "share (%)"], cells, caption, labels=2)


def _cells(row: Row) -> list[str]:
    warm, cold = speedups(row), speedups(row, "cold")
    fastest = list(warm)[:1]
    pair = [row["contenders"][name] for name in (OURS, *fastest)]
    return [
        row["feature"],
        row["interface"],
        row["shape"],
        *(fastest or ["none"]),
        *(" / ".join(_short(one[column]) for one in pair) for column in ("warm", "cold", "peak_mb")),
        *(_against_fastest(ratios, fastest) for ratios in (warm, cold, speedups(row, "again"))),
        "; ".join(_verdict(name, aim, warm[name], fastest) for name, aim in targets(row).items()),
    ]


def _against_fastest(ratios: dict[str, float], fastest: list[str]) -> str:
    """Give the smallest speed-up, naming its peer unless that is the row's fastest."""
    return "".join(
        _short(ratios[name]) + ("" if name in fastest else f" ({name})") for name in list(ratios)[:1]
    )


def _verdict(peer: str, aim: float, reached: float, fastest: list[str]) -> str:
    verdict = "met" if reached >= aim else "missed"
    return f"{aim:g} {verdict}" + ("" if peer in fastest else f" ({_short(reached)} over {peer})")


def _short(value: float) -> str:
    """Keep two significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 10 else f"{float(f'{value:.2g}'):f}".rstrip("0").rstrip(".")
