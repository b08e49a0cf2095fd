"""What is checked after a solve or an evaluation, and the advice that goes with each finding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rbfjax import kernels
from rbfjax._runtime.deferred import jax
from rbfjax.basis import exact_distances
from rbfjax.interpolate.surface import TOLERANCE, Problem
from rbfjax.validation import warn

# Kernels for which epsilon only rescales the smoothing.
SCALE_FREE = (kernels.linear, kernels.thin_plate, kernels.cubic, kernels.quintic)
# Among the sites, a surface this many times the data's range away from them is an artifact.
_WILD = 25


def listing(rows: Sequence[int] | np.ndarray, limit: int = 6) -> str:
    """A few row numbers, for a message."""
    shown = [str(row) for row in rows[:limit]]
    last = f"{len(rows) - limit:,} more" if len(rows) > limit else shown.pop()
    return f"{', '.join(shown)} and {last}" if shown else last


def usable_kernel(kernel: kernels.KernelLike) -> kernels.Kernel:
    """The kernel. A user's own is refused now if it would fail once a job is large enough to compile."""
    kernel = kernels.get(kernel)
    if kernels.KERNELS.get(kernel.name) is not kernel:
        try:
            at_zero = jax.jit(kernel)(np.zeros(1))
        except jax.errors.JAXTypeError as error:
            raise ValueError("Write the kernel with jax.numpy, as a function of an array of r².") from error
        if not np.isfinite(at_zero).all():
            raise ValueError("The kernel is not finite at r² = 0. Guard that point with jnp.where.")
    return kernel


def spacing(sites: np.ndarray) -> float:
    """The median distance from a site to the nearest other, judged from a sample; 1 for a single site."""
    count = min(len(sites), max(15, min(2**22 // sites.size, 64)))
    sample = sites[np.random.default_rng(0).choice(len(sites), count, replace=False)]
    gaps = []
    for rows in np.array_split(sample, min(count, 1 + count * sites.size // 2**20)):
        r2 = exact_distances(rows, sites)
        gaps.append(r2.min(axis=1, where=r2 > 0, initial=np.inf))
    middle = np.sort(np.concatenate(gaps))[count // 2]
    return float(np.sqrt(middle)) if np.isfinite(middle) else 1.0


def sizes(kernel: kernels.Kernel, radii: Any) -> np.ndarray:
    """|φ| at some scaled distances."""
    return abs(np.asarray(kernel(radii**2)))


def report(
    problem: Problem,
    misses: np.ndarray,
    flat: np.ndarray,
    place: str | None,
    labels: np.ndarray | None = None,
) -> None:
    """Warn of solves that lost terms or missed their data. `place` and `labels` name the worst."""

    def name(index: np.integer) -> str:
        return f"{place} {index if labels is None else labels[index]}" if place else "a site"

    if flat.any():
        sites = (
            "The sites"
            if flat.ndim == 0
            else f"In {flat.sum():,} of the fits, such as {name(flat.argmax())}, the sites"
        )
        remedy = "" if flat.ndim == 0 else " More neighbors may avoid this."
        warn(
            f"{sites} are too few, or lie on a line, plane or curve, and do not determine a polynomial of "
            f"degree {problem.degree}. Its undetermined terms are left out.{remedy}"
        )
    if misses.max() <= TOLERANCE:
        return
    if not np.isfinite(misses).all():
        raise ValueError(
            f"The fit overflows at {name(np.isfinite(misses).argmin())}. Lower epsilon, or use rescale=True."
        )
    if problem.kernel in SCALE_FREE:
        advice = (
            'Some sites are too close for this kernel. Use smoothing="auto", rescale=True or kernel="linear".'
        )
    else:
        advice = "The kernel is too wide. Raise epsilon, leave it out to have it chosen, or add smoothing."
    warn(
        f"The system is too ill-conditioned to solve: the surface misses the data by {misses.max() / 2:.1g} "
        f"times their range at {name(misses.argmax())}. {advice}"
    )


def stalled(misses: np.ndarray, labels: np.ndarray) -> None:
    """Warn that iteration fell short where a dense solve is out of reach, or refuse a useless result."""
    message = (
        f"The iteration stalled: the surface misses the data by {misses.max() / 2:.1g} times their range at "
        f"row {labels[misses.argmax()]}, and the sites are too many for a dense solve. Some are too close "
        'for this kernel. Use smoothing="auto", kernel="linear" or PartitionOfUnity.'
    )
    if not misses.max() < 0.02:
        raise ValueError(message)
    warn(message)


def overlap(problem: Problem) -> None:
    """Warn if the kernels have died away before they reach the next site."""
    if problem.kernel.degree >= 0 or len(problem.sites) < 2:
        return
    gap = spacing(problem.sites)
    peak, reach, far = sizes(problem.kernel, np.array([0, problem.epsilon * gap, 20]))
    if reach < 0.01 * peak or reach <= far < peak:
        warn(
            f"With epsilon = {problem.epsilon:g} the kernels do not overlap, as sites are about {gap:.2g} "
            "apart: the surface is a spike at each site. Lower epsilon, or leave it out to have it chosen."
        )


def plausible(values: np.ndarray, x: np.ndarray, box: np.ndarray) -> None:
    """Warn of scaled values that are not finite, or wild at rows within the sites' bounding box."""
    if abs(values).max(initial=0) <= 2 * _WILD:
        return
    size = np.nan_to_num(abs(values).max(axis=1), nan=np.inf, posinf=np.inf)
    wild = np.isinf(size) | ((size > 2 * _WILD) & ((x >= box[0]) & (x <= box[1])).all(axis=1))
    if wild.any():
        warn(
            f"The surface strays from the data by {size[wild].max() / 2:.2g} times their range, at query "
            f"rows {listing(np.flatnonzero(wild))}. The usual causes are close sites with different values, "
            'sites nearly on a line, and too wide a kernel. Try smoothing="auto", or kernel="linear".'
        )
