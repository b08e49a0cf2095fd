"""What every fitted front door of this package can do: give values, derivatives and its pure form."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.deferred import Tracer, jax
from rbfjax.fitted import Fitted
from rbfjax.interpolate import checks
from rbfjax.interpolate.interpolant import Interpolant
from rbfjax.interpolate.neighbors import kd_tree
from rbfjax.interpolate.surface import Problem
from rbfjax.pipeline import Chain, Shift, far_offsets
from rbfjax.validation import warn


@contextmanager
def double_precision(kernel: kernels.Kernel | None = None) -> Iterator[None]:
    """Compute in float64. NumPy's own warnings are off, because results are checked and explained.

    A built-in kernel needs no JAX for a small job, so each larger one enters 64-bit mode by itself.
    """
    built_in = kernel is not None and kernels.KERNELS.get(kernel.name) is kernel
    with nullcontext() if built_in else jax.enable_x64(), np.errstate(all="ignore"):
        yield


class Field(Fitted):
    """A surface over space. Results are float64 NumPy arrays, with one row for each row of `x`."""

    _interpolant: Interpolant
    _problem: Problem
    _box: np.ndarray

    def __call__(self, x: Any) -> Any:
        """The values at the rows of `x`. Under `jax.jit` or `jax.grad`, those of the pure form."""
        if isinstance(x, Tracer):
            return self.pure_form()(x)
        return self._outputs(self._rows(x))

    predict = __call__

    def gradient(self, x: Any) -> np.ndarray:
        """The first derivatives, with one more axis than the values: (rows, ..., dimensions)."""
        return self._derivatives(self._rows(x), 1)

    def hessian(self, x: Any) -> np.ndarray:
        """The second derivatives, with two more axes than the values: (rows, ..., dimensions, dimensions)."""
        return self._derivatives(self._rows(x), 2)

    def laplacian(self, x: Any) -> np.ndarray:
        """The sum of the second derivatives along the axes, shaped like the values."""
        return np.trace(self.hessian(x), axis1=-2, axis2=-1)

    @property
    def form_(self) -> Chain:  # type: ignore[override]
        return Chain((self._interpolant,))

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return self._interpolant.width

    def pure_form(self) -> Any:
        """The surface as a callable pytree. It computes in JAX's precision, and warns if that falls short."""
        form, units = self._interpolant, self._interpolant.units
        sites = self._problem.sites[:: -(-len(self._problem.sites) // 16)] * units.scale + units.origin
        offset = far_offsets(units.origin, 1 / (units.scale * (np.ptp(self._box, axis=0).max() or 1)))
        near = Interpolant(form.form, dataclasses.replace(units, origin=units.origin - offset))
        return self._checked_in_float32(
            Chain((Shift(offset), near)) if offset.any() else form, sites, 2 * units.span.max()
        )

    def _outputs(self, rows: np.ndarray) -> np.ndarray:
        return self._evaluate(self._in_space(rows), 0)

    def _in_space(self, rows: np.ndarray) -> np.ndarray:
        sphere = self._interpolant.sphere
        return sphere.checked(rows, "The query row") if sphere else rows

    def _derivatives(self, rows: np.ndarray, order: int) -> np.ndarray:
        if (sphere := self._interpolant.sphere) is None:
            return self._evaluate(rows, order)
        points = self._in_space(rows)
        return sphere.pull_back(rows, *(self._evaluate(points, k + 1) for k in range(order)))

    def _evaluate(self, rows: np.ndarray, order: int) -> np.ndarray:
        form, units = self._interpolant.form, self._interpolant.units
        x, d = units.points(rows), rows.shape[1]
        if len(x) == 0:
            return units.restore(np.zeros((0, len(units.span), *(d,) * order)), order)
        with double_precision(self._problem.kernel):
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
