"""What every fitted front door of this package can do: give values, derivatives and its pure form."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from rbfjax import kernels, validation
from rbfjax.interpolate import checks
from rbfjax.interpolate.interpolant import Interpolant
from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.interpolate.surface import Problem
from rbfjax.validation import warn

# The error in float32, as a share of the data's range, up to which the pure form comes without a warning.
_SINGLE_TOLERANCE = 1e-3


@contextmanager
def double_precision() -> Iterator[None]:
    """Compute in float64. NumPy's own warnings are off, because results are checked and explained."""
    with jax.enable_x64(), np.errstate(all="ignore"):
        yield


class Field:
    """A surface over space. Results are float64 NumPy arrays, with one row for each row of `x`."""

    _interpolant: Interpolant
    _problem: Problem
    _box: np.ndarray
    _columns: tuple[str, ...] | None

    def __call__(self, x: Any) -> Any:
        """The values at the rows of `x`. Under `jax.jit` or `jax.grad`, those of the pure form."""
        if isinstance(x, jax.core.Tracer):
            return self.pure_form()(x)
        return self._evaluate(x, 0)

    predict = __call__

    def gradient(self, x: Any) -> np.ndarray:
        """The first derivatives, with one more axis than the values: (rows, ..., dimensions)."""
        return self._evaluate(x, 1)

    def hessian(self, x: Any) -> np.ndarray:
        """The second derivatives, with two more axes than the values: (rows, ..., dimensions, dimensions)."""
        return self._evaluate(x, 2)

    def laplacian(self, x: Any) -> np.ndarray:
        """The sum of the second derivatives along the axes, shaped like the values."""
        return np.trace(self._evaluate(x, 2), axis1=-2, axis2=-1)

    def pure_form(self) -> Interpolant:
        """The surface as a callable pytree. It computes in JAX's precision, and warns if that falls short."""
        single = jax.dtypes.canonicalize_dtype(np.float64) == np.float32
        if single and not (lost := self._single_precision_error()) <= _SINGLE_TOLERANCE:
            warn(
                f"In float32 this surface is off by {lost:.1g} times the data's range. "
                "Use its pure form inside `with jax.enable_x64():`."
            )
        return self._interpolant

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the coordinates, if they came in a data frame."""
        if self._columns is None:
            raise AttributeError("The sites were given without column names.")
        return np.array(self._columns, object)

    def _evaluate(self, x: Any, order: int) -> np.ndarray:
        form, units = self._interpolant.form, self._interpolant.units
        d = len(units.scale)
        x = units.points(validation.as_matrix(x, n_features=d, columns=self._columns))
        if len(x) == 0:
            return units.restore(np.zeros((0, len(units.span), *(d,) * order)), order)
        with double_precision():
            values = form.evaluate(x, order)
            if order == 0:
                checks.plausible(values, x, self._box)
            elif order > self._problem.kernel.derivatives:
                values = self._undefined_at_sites(values, x, order)
            return units.restore(values, order)

    def _undefined_at_sites(self, values: np.ndarray, x: np.ndarray, order: int) -> np.ndarray:
        on_site = kd_tree(self._problem.sites).query(x)[0] == 0
        if on_site.any():
            smoother = kernels.cubic if self._problem.kernel in checks.SCALE_FREE else kernels.gaussian
            warn(
                f"The {self._problem.kernel.name} kernel has no derivative of order {order} at a site, so "
                f'rows {checks.listing(np.flatnonzero(on_site))} are NaN. Use kernel="{smoother.name}".'
            )
        return np.where(on_site.reshape(-1, *(1,) * (order + 1)), np.nan, values)

    def _single_precision_error(self) -> float:
        """The pure form's error in float32 at a few sites, as a share of the data's range."""
        units, sites = self._interpolant.units, self._problem.sites
        sites = sites[:: -(-len(sites) // 16)]
        with jax.ensure_compile_time_eval():
            rough = np.asarray(self._interpolant(sites * units.scale + units.origin))
            with double_precision():
                exact = units.restore(self._interpolant.form.evaluate(sites))
        return float(abs(rough - exact).max() / (2 * units.span.max()))
