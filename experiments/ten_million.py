"""Ten million rows of 16 features with 512 centers fit in under 2 GB beyond the data, in linear time.

Run `python -m experiments ten_million`: three minutes on two cores, and 700 MB of temporary files.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from experiments.benchmarks.harness import in_fresh_process, peak_megabytes
from experiments.benchmarks.sweeps import table
from experiments.results import Result

ROWS = (1_000_000, 10_000_000)
FEATURES, CENTERS, STEPS, BATCH = 16, 512, 200, 2048
_WRITTEN_AT_ONCE = 500_000


def write(folder: Path, n: int) -> None:
    rng = np.random.default_rng(0)
    x = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (n, FEATURES))
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.float32, (n,))
    for start in range(0, n, _WRITTEN_AT_ONCE):
        rows = slice(start, start + _WRITTEN_AT_ONCE)
        x[rows], y[rows] = table(len(y[rows]), FEATURES, rng).values()


def measure(folder: Path, n: int) -> dict[str, float]:
    """CPU seconds for each stage on the first `n` rows, compiling included, and the peak memory."""
    import jax
    import optax

    from rbfjax import scale

    x, y = (np.load(folder / name, mmap_mode="r")[:n] for name in ("x.npy", "y.npy"))
    start = time.process_time()
    network = scale.init(jax.random.key(0), x, y, CENTERS, layout="feature", ridge=1.0)
    fitted = time.process_time()
    network = scale.train(
        network, x, y, optax.adam(0.02), STEPS, ridge=1.0, batch_size=BATCH, solve=False
    ).network
    trained = time.process_time()
    scale.predict(network, x)
    seconds = {"init": fitted - start, "train": trained - fitted, "predict": time.process_time() - trained}
    fresh = table(100_000, FEATURES, np.random.default_rng(1))
    return seconds | {
        "data_mb": (x.nbytes + y.nbytes) / 1e6,
        "peak_mb": peak_megabytes(),
        "r2": float(1 - np.mean((scale.predict(network, fresh["x"]) - fresh["y"]) ** 2) / fresh["y"].var()),
    }


def run() -> Result:
    from experiments.trials import run_trials  # It would add to the memory of the measured processes.

    def trial(key: Any, rows: int) -> dict[str, float]:
        return in_fresh_process(measure, Path(folder), rows)

    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), max(ROWS))
        found = run_trials(trial, {"rows": ROWS}, [0], compile=False)
    measured = found.drop(columns="seed").set_index("rows").to_dict("index")
    settings = {"features": FEATURES, "centers": CENTERS, "steps": STEPS, "batch_size": BATCH}
    scores = {n: one.pop("r2") for n, one in measured.items()}
    return Result(settings, [0, 1], numbers={"r2": scores}, timings=measured)
