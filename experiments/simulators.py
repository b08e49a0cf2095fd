"""Standard test functions for surrogates, on the unit cube (Surjanovic and Bingham, 2013)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from experiments.franke import franke

_HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_CENTERS = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def _columns(u: np.ndarray, low: list[float], high: list[float]) -> np.ndarray:
    return qmc.scale(u, low, high).T


def branin(u: np.ndarray) -> np.ndarray:
    a, b = _columns(u, [-5, 0], [10, 15])
    return (b - 5.1 * (a / np.pi) ** 2 / 4 + 5 * a / np.pi - 6) ** 2 + (10 - 1.25 / np.pi) * np.cos(a) + 10


def ishigami(u: np.ndarray) -> np.ndarray:
    a, b, c = np.pi * (2 * u.T - 1)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def hartmann(u: np.ndarray) -> np.ndarray:
    return -np.exp(-(_HARTMANN_WIDTHS * (u[:, None] - _HARTMANN_CENTERS) ** 2).sum(axis=2)) @ [1, 1.2, 3, 3.2]


def circuit(u: np.ndarray) -> np.ndarray:
    """The midpoint voltage of a push-pull circuit without an output transformer (OTL)."""
    b1, b2, f, c1, c2, gain = _columns(u, [50, 25, 0.5, 1.2, 0.25, 50], [150, 70, 3, 2.5, 1.2, 300])
    load = gain * (c2 + 9)
    return ((12 * b2 / (b1 + b2) + 0.74) * load + 11.35 * f + 0.74 * f * load / c1) / (load + f)


def piston(u: np.ndarray) -> np.ndarray:
    """The time of a piston's cycle."""
    low, high = [30, 0.005, 0.002, 1000, 9e4, 290, 340], [60, 0.02, 0.01, 5000, 11e4, 296, 360]
    mass, area, start, spring, pressure, ambient, filling = _columns(u, low, high)
    force, gas = pressure * area + 19.62 * mass - spring * start / area, pressure * start * ambient / filling
    volume = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * gas / volume**2))


def borehole(u: np.ndarray) -> np.ndarray:
    """The flow of water through a borehole between two aquifers."""
    low, high = (
        [0.05, 100, 63070, 990, 63.1, 700, 1120, 9855],
        [0.15, 5e4, 115600, 1110, 116, 820, 1680, 12045],
    )
    radius, reach, upper, top, lower, bottom, length, conductivity = _columns(u, low, high)
    resistance = np.log(reach / radius) * (1 + upper / lower) + 2 * length * upper / (
        radius**2 * conductivity
    )
    return 2 * np.pi * upper * (top - bottom) / resistance


def wing(u: np.ndarray) -> np.ndarray:
    """The weight of a light aircraft's wing."""
    low, high = (
        [150, 220, 6, -10, 16, 0.5, 0.08, 2.5, 1700, 0.025],
        [200, 300, 10, 10, 45, 1, 0.18, 6, 2500, 0.08],
    )
    area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint = _columns(u, low, high)
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return (
        0.036 * area**0.758 * fuel**0.0035 * pressure**0.006 * shape * (load * gross) ** 0.49 + area * paint
    )


def sobol(u: np.ndarray) -> np.ndarray:
    """Sobol's g-function, which has a kink along each input."""
    importance = np.array([0, 1, 4.5, 9])
    return np.prod((abs(4 * u - 2) + importance) / (1 + importance), axis=1)


def friedman(u: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 20 * (u[:, 2] - 0.5) ** 2 + 10 * u[:, 3] + 5 * u[:, 4]


class Simulator(NamedTuple):
    """A function of so many inputs, measured with noise of this share of its deviation."""

    function: Callable[[np.ndarray], np.ndarray]
    inputs: int
    noise: float = 0

    def sample(self, rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A Latin hypercube and its measured values."""
        x = qmc.LatinHypercube(self.inputs, rng=rng).random(rows)
        y = self.function(x)
        return x, y + self.noise * y.std() * rng.normal(size=rows)


SIMULATORS = {
    "Branin": Simulator(branin, 2),
    "Franke": Simulator(franke, 2),
    "Ishigami": Simulator(ishigami, 3),
    "Sobol's g": Simulator(sobol, 4),
    "Hartmann": Simulator(hartmann, 6),
    "OTL circuit": Simulator(circuit, 6),
    "Piston": Simulator(piston, 7),
    "Borehole": Simulator(borehole, 8),
    "Wing weight": Simulator(wing, 10),
    "Friedman, noisy": Simulator(friedman, 10, 0.1),
}
