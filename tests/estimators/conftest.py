import numpy as np
import pandas as pd
import pytest

from rbfjax.estimators import RBFRegressor


@pytest.fixture(scope="session")
def hills():
    """Training inputs and targets, then test inputs and targets, without noise."""
    x = np.random.default_rng(0).random((320, 2))
    y = np.sin(3 * x[:, 0]) + np.cos(3 * x[:, 1])
    return x[:120], y[:120], x[120:], y[120:]


@pytest.fixture(scope="session")
def hills_model(hills):
    return RBFRegressor(n_members=2).fit(*hills[:2])


@pytest.fixture(scope="session")
def houses():
    """A frame with a skewed column, text, dates, gaps and a useless column; its targets; and their noise."""
    rng, n = np.random.default_rng(1), 3000
    frame = pd.DataFrame(
        {
            "area": 100 * np.exp(rng.normal(0, 0.7, n)),
            "town": rng.choice(["Ely", "Rye", "Looe"], n),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1000, n), "D"),
            "age": rng.uniform(0, 60, n),
            "noise": rng.normal(size=n),
        }
    )
    days = (frame.sold - pd.Timestamp("2020-01-01")).dt.days
    noise = 2 * np.exp(frame.age / 40)
    y = 40 * np.log(frame.area) + 20 * (frame.town == "Rye") + 0.02 * days + noise * rng.normal(size=n)
    frame.loc[::17, "noise"] = np.nan
    return frame, y.to_numpy(), noise.to_numpy()


@pytest.fixture(scope="session")
def houses_model(houses):
    return RBFRegressor().fit(houses[0][:900], houses[1][:900])
