"""Small problems from the literature on the classical designs."""

import numpy as np

Problem = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# The function approximation example of MATLAB's documentation.
DEMO_X = np.arange(-10, 11) / 10
DEMO_Y = np.ravel(
    [
        [-0.9602, -0.577, -0.0729, 0.3771, 0.6405, 0.66, 0.4609],
        [0.1336, -0.2013, -0.4344, -0.5, -0.393, -0.1647, 0.0988],
        [0.3072, 0.396, 0.3449, 0.1816, -0.0312, -0.2189, -0.3201],
    ]
)


def hermite(rng: np.random.Generator) -> Problem:
    """100 noisy and 1,000 exact points of 1 + (1 − x + 2x²) exp(−x²) on [−4, 4] (MacKay, 1992)."""
    x = np.append(rng.uniform(-4, 4, 100), np.linspace(-4, 4, 1000))
    y = 1 + (1 - x + 2 * x**2) * np.exp(-(x**2))
    return x[:100, None], y[:100] + rng.normal(0, 0.1, 100), x[100:, None], y[100:]


def circuit(rng: np.random.Generator, *, phase: bool = False) -> Problem:
    """200 noisy and 1,000 exact values of a series circuit's impedance or phase (Friedman, 1991)."""
    x = rng.uniform(-1, 1, (1200, 4))
    low, high = np.array([[40 * np.pi, 1, 0, 1e-6], [560 * np.pi, 100, 1, 11e-6]])
    frequency, resistance, inductance, capacitance = (low + (x + 1) / 2 * (high - low)).T
    reactance = frequency * inductance - 1 / (frequency * capacitance)
    y = np.arctan(reactance / resistance) if phase else np.hypot(resistance, reactance)
    return x[:200], y[:200] + rng.normal(0, 0.44 if phase else 175, 200), x[200:], y[200:]
