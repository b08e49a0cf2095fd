"""NNAR(p,P,k)[m], the neural autoregression of Hyndman and Athanasopoulos and of R's `nnetar`."""

from typing import Any

import numpy as np

from rbfjax import kernels, validation
from rbfjax._runtime.padding import padded_size
from rbfjax._runtime.threads import in_threads
from rbfjax.forecast.autoregression import FOLDS, Autoregression, Inputs, blocks, fit_members
from rbfjax.forecast.boxcox import guerrero, reach, transform
from rbfjax.forecast.committee import Architecture, Committee
from rbfjax.forecast.forecaster import Forecaster
from rbfjax.forecast.notes import announce, check_domain, data_notes
from rbfjax.forecast.order import choose_order, lag_set
from rbfjax.forecast.series import Series, read_series

_PER_FOLD = 4  # networks that are trained without each block of rows, to measure the errors
_DECAYS = (10.0, 1.0, 0.1, 0.01)
_HANDICAP = 1.05  # Each weaker decay must beat the last one's squared error by this factor.


def nnar(
    y: Any,
    period: float | None = None,
    *,
    p: int | None = None,
    P: int = 1,
    size: int | None = None,
    repeats: int = 20,
    boxcox: float | str | None = None,
    xreg: Any = None,
    units: str = "sigmoid",
    decay: float | None = None,
    skip: bool = False,
    steps: int = 100,
    random_state: int = 0,
) -> Forecaster:
    """Average `repeats` networks that predict yₜ from yₜ₋₁ … yₜ₋ₚ, yₜ₋ₘ … yₜ₋ₚₘ and the regressors.

    Args:
        y: The series, with NaN in its gaps. A pandas series with dates gets dated results.
        period: The steps in a season, m. The default comes from the dates, and is otherwise 1.
        p: The number of recent lags. The default is the order of the best linear autoregression by AIC.
        P: The number of seasonal lags.
        size: The number of hidden units, k. The default is half of one more than the number of inputs.
            With `skip`, 0 gives a linear autoregression.
        repeats: How many networks to average. They differ in their starting weights.
        boxcox: The λ of a Box-Cox transform, 0 for logarithms, or "auto" for Guerrero's choice.
        xreg: Regressors, with a row for each value.
        units: "sigmoid", or the name of a radial kernel, such as "thin_plate" or "gaussian".
        decay: The penalty on the sum of squared weights. The default is 0, as in R, unless the weights
            outnumber the rows or the units are radial: then the held-out errors choose it.
        skip: Also connect the inputs straight to the output.
        steps: The most BFGS steps for each network.
        random_state: The seed.
    """
    series = read_series(y, period, xreg)
    if len(series.stated) > 1:
        raise ValueError(f"nnar takes one period, not {period!r}. Give the longest, or use fit.")
    validation.one_of("units", units, ["sigmoid", *kernels.KERNELS])
    validation.if_known(validation.positive, "decay", decay, zero=True)
    repeats, seed = validation.count("repeats", repeats), validation.count("random_state", random_state, 0)
    notes = list(data_notes(series))
    power: Any = guerrero(series.values, series.period) if boxcox == "auto" else boxcox
    if np.nanmin(series.values) == np.nanmax(series.values):
        notes.append("The series is constant, and so is its forecast.")
        power, p, P = None, 1, 0
    check_domain(series, power)
    z = transform(series.values, power)

    p, P = _orders(series, z, p, P, notes)
    inputs = Inputs.measure(z, series.regressors, lag_set(p, P, series.period))
    if not inputs.varying.all():
        notes.append(f"{(~inputs.varying).sum()} of the regressors never change, and are left out.")
    x, target, _ = inputs.table(z, series.regressors)
    if len(x) < 2:
        raise ValueError(
            f"Gaps leave {len(x)} whole windows of the lags {inputs.lags}. Lower p or P, or use fit."
        )
    size = round((x.shape[1] + 1) / 2) if size is None else validation.count("size", size, int(not skip))
    units = units if size else "sigmoid"
    size = size if units == "sigmoid" else min(size, len(x))
    shape = Architecture(size, units, skip, validation.count("steps", steps))

    decays = (decay or 0.0,) if units == "sigmoid" or decay is not None else _DECAYS
    if (n_weights := size * (x.shape[1] + 2) + 1 + skip * x.shape[1]) > len(x):
        remedy = ", so weight decay is added" if decay is None else ""
        notes.append(f"Each network has {n_weights} weights for only {len(x)} rows{remedy}.")
        decays = _DECAYS if decay is None else decays
    networks = _train(inputs, x, target, shape, decays, repeats, seed, _limits(series, inputs, power))
    method = f"NNAR({p},{P},{size})[{series.period}]" if P else f"NNAR({p},{size})"
    method += "" if units == "sigmoid" else f" with {units} units"
    return announce(Forecaster(method, series, power, None, networks, tuple(notes), seed))


def _orders(series: Series, z: np.ndarray, p: int | None, P: int, notes: list[str]) -> tuple[int, int]:
    """The numbers of recent and seasonal lags that the series can bear."""
    n, m = len(series), series.period
    p = choose_order(z, m) if p is None else validation.count("p", p, 0)
    if validation.count("P", P, 0) > 1 and m == 1:
        notes.append("The series has no period, so it has no seasonal lags. Give one as period.")
    if m > 1 and n < m * P + 2:
        notes.append(f"{n} values are too few for {P} seasonal lags of {m}; the model has none.")
    if p == P == 0 and m > 1:
        raise ValueError("p and P cannot both be 0: the networks would have no inputs.")
    P = P if m > 1 and n >= m * P + 2 else 0
    if p == P == 0:
        notes.append("With p = 0 and no seasonal lags there would be no inputs; using p = 1.")
    if p > n - 2:
        notes.append(f"{n} values are too few for {p} lags; the lags are reduced to {n - 2}.")
    return min(max(p, int(P == 0)), n - 2), P


def _limits(series: Series, inputs: Inputs, power: float | None) -> np.ndarray:
    """Outputs stay within one range of the data, both before and after the transform."""
    before, after = reach(series.values, power), reach(transform(series.values, power), None)
    return inputs.standard(np.array([max(before[0], after[0]), min(before[1], after[1])])).astype(np.float32)


def _train(
    inputs: Inputs,
    x: np.ndarray,
    y: np.ndarray,
    shape: Architecture,
    decays: tuple[float, ...],
    repeats: int,
    seed: int,
    limits: np.ndarray,
) -> Autoregression:
    """Fit the networks on all rows, and others like them on all but a block, to see how they err."""
    rows, hidden = padded_size(len(y), smallest=32, steps=4), blocks(len(y), FOLDS * _PER_FOLD)

    def final(decay: float) -> Any:
        return fit_members((seed, 0), x, y, np.zeros((repeats, len(y)), bool), decay, shape, rows)[0]

    def held_out(decay: float) -> np.ndarray:
        outputs = fit_members((seed, 1), x, y, hidden, decay, shape, rows)[1].clip(*limits)
        errors = y - outputs.mean(axis=0, where=hidden)
        # A mean of k networks carries 1/k of their variance, and the model averages `repeats` of them.
        surplus = outputs.var(axis=0, where=hidden, ddof=1) * (1 / hidden.sum(axis=0) - 1 / repeats)
        return np.copysign(np.sqrt(np.maximum(errors**2 - surplus, errors**2 / 4)), errors)

    if len(decays) == 1:
        decay = decays[0]
        networks, errors = in_threads(lambda job: job(decay), [final, held_out])
    else:
        trials = list(in_threads(held_out, decays))
        best = int(np.argmin([errors @ errors * _HANDICAP**rank for rank, errors in enumerate(trials)]))
        decay, errors, networks = decays[best], trials[best], final(decays[best])
    errors = inputs.scale * errors.astype(float)
    ensemble, sigma = Committee(networks, np.float32(1), *limits), float(np.sqrt(np.mean(errors**2)))
    return Autoregression(inputs, ensemble, shape.size, float(decay), errors, sigma, float(len(errors)))
