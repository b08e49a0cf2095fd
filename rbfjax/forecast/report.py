"""What a printed forecaster says of itself."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rbfjax.forecast.forecaster import Forecaster


def report(model: "Forecaster") -> str:
    """A title, and a line for each choice that the fit made."""
    series, smoother = model.series, model.smoother
    names = series.regressor_names or range(series.regressors.shape[1])
    scale = "" if model.boxcox is None else " on the transformed scale"
    lines = {
        "Transform": "none" if model.boxcox is None else f"Box-Cox, λ = {model.boxcox:.3g}",
        **(smoother.describe() if smoother else {"Trend": "none", "Season": "by lags alone"}),
        "Regressors": ", ".join(map(str, names)) or "none",
        "Networks": _networks(model),
        "One-step error": f"{model.autoregression.error:.4g}{scale}",
        **({"Notes": " ".join(model.notes)} if model.notes else {}),
    }
    periods = " and ".join(f"{period:.5g}" for period in model.periods or series.seasons)
    title = f"{model.method} on {len(series)} values with period {periods}"
    return "\n".join([title, *(f"  {name}: {text}" for name, text in lines.items())])


def _networks(model: "Forecaster") -> str:
    """Which networks there are, and what they add to the smoother."""
    networks, lags = model.autoregression, ", ".join(map(str, model.lags))
    gain = f"; held-out errors are {model.gain:.1%} below the smoother's alone" if model.gain else ""
    if model.adjustment and model.adjustment.shifts.any():
        return f"one RBF network for the collection{gain}"
    if networks.size:
        return f"{networks.size} hidden units on lags {lags}{gain}" + f"; weight decay {networks.decay:g}" * (
            not gain
        )
    if networks.idle:
        return "none, as they add nothing to the smoother here"
    return f"no hidden units; linear in {'the errors at ' * bool(model.smoother)}lags {lags}{gain}"
