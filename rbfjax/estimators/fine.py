"""Fit the fine layer: kernel regression on overlapping patches, in a metric from the marginal likelihood.

Its units lie between the rows, so each patch is a subset of regressors (Silverman, 1985).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from sklearn.metrics.pairwise import euclidean_distances

from rbfjax import kernels
from rbfjax._runtime.compiling import jit
from rbfjax._runtime.deferred import jax
from rbfjax._runtime.factoring import cholesky_in_place
from rbfjax._runtime.padding import pad_rows
from rbfjax._runtime.threads import in_threads
from rbfjax.data.repeats import distinct
from rbfjax.estimators.bisection import Leaf, bisect
from rbfjax.estimators.blurring import blurred
from rbfjax.estimators.group import pad
from rbfjax.estimators.patches import Patches, radial
from rbfjax.posterior import Prior, learn_locally

_PATCH_ROWS = 1400
# The prior is learned on one padded shape, so that all tables share a program.
DIRECTIONS, _LEARNING_ROWS, _LEARNING_OUTPUTS = 32, 2**16, 32
_PILOT_ROWS = 2400
_FEW_ROWS = 4096
_FEWEST_ROWS, _FEWEST_JUDGED = 150, 25
_PROBES = 1024
_LABEL_NOISE = 0.2
_CLEARLY_LESS = 0.8
_WORTH_REFINING = 0.9  # A prior that leaves more of the error is not learned a second time.
_JUDGING_FOLDS = 2
_CHUNK = 2**16
# Logarithms of the shares in `kernels.mixture`: held at the Matérn profile of order 5/2, and free.
_SMOOTH, _ANY = np.array([-60.0, 0, -60, -60]), np.zeros(4)
# The layer must remove this share of the held-out error, and this many standard errors of that gain.
_WORTHWHILE, _SIGNIFICANT = 0.03, 2.0


class FineRows(NamedTuple):
    """Warped rows along at most `DIRECTIONS` directions, and what the ensemble makes of them."""

    u: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    fold: np.ndarray
    held_out: np.ndarray  # NaN for rows that no member held out


class Mix(NamedTuple):
    """The layer's prior, its share beside the ensemble, and the part of the error that the two leave."""

    prior: Prior
    share: float
    error: float


def directions(u: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """A matrix that multiplies the columns by their scales, and keeps only the leading principal axes."""
    if len(scales) <= DIRECTIONS:
        return np.diag(scales)
    some = u[:: -(-len(u) // _FEW_ROWS)] * scales
    return scales[:, None] * np.linalg.eigh(np.cov(some.T))[1][:, -DIRECTIONS:]


def _is_promising(rows: FineRows, linear: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the ensemble clearly beats a linear model, or else neighbors share its errors."""
    held = rng.permutation(np.flatnonzero(~np.isnan(rows.held_out[:, 0])))[: 16 * _PROBES]
    u, fold, errors = rows.u[held], rows.fold[held], (rows.y - rows.held_out)[held]
    if np.sum(errors**2) < _CLEARLY_LESS * np.sum((rows.y - linear)[held] ** 2):
        return True
    gaps = euclidean_distances(u[:_PROBES], u, squared=True)
    gaps[fold[:_PROBES, None] == fold] = np.inf
    products = np.sum(errors[:_PROBES] * errors[gaps.argmin(axis=1)], axis=1)
    return bool(products.sum() > 2 * _SIGNIFICANT * np.linalg.norm(products))


def choose_mix(rows: FineRows, linear: np.ndarray, rng: np.random.Generator) -> Mix | None:
    """Try the layer on a few patches, judged by rows that its prior has not seen. None unless it pays."""
    unseen = rows.fold < _JUDGING_FOLDS

    def tried(logits: np.ndarray) -> Mix | None:
        prior = _learn_prior(rows, np.flatnonzero(~unseen), logits, rng)
        return _stack(prior, rows, _Cover(prior, rows, rng).solve(unseen, _PILOT_ROWS)[1])

    if len(rows.u) < _FEWEST_ROWS or not _is_promising(rows, linear, rng):
        return None
    smooth = tried(_SMOOTH)
    if smooth is None or smooth.error > _WORTH_REFINING:
        return smooth
    if len(rows.u) < _FEW_ROWS:
        return smooth._replace(prior=_learn_prior(rows, np.arange(len(rows.u)), _SMOOTH, rng))
    rough = tried(_ANY)
    return rough if rough and rough.error < smooth.error else smooth


def fit_fine(
    mix: Mix, rows: FineRows, axes: np.ndarray, rng: np.random.Generator
) -> tuple[Patches, np.ndarray]:
    """The layer's share of the model, which takes rows before `axes`, and the mix's held-out predictions."""
    cover = _Cover(mix.prior, rows, rng)
    fits, held_out = cover.solve(~np.isnan(rows.held_out[:, 0]), len(rows.y))
    most = max(len(fit.units) for fit in fits)
    patches = Patches(
        axes @ cover.metric,
        cover.planes,
        cover.centers,
        mix.prior.kernel,
        cover.softening,
        np.array([pad_rows(fit.units, most) for fit in fits], np.int32),
        mix.share * np.array([np.pad(fit.weights, ((0, most - len(fit.units)), (0, 0))) for fit in fits]),
        mix.share * np.array([fit.level for fit in fits]),
    )
    return patches, (1 - mix.share) * rows.held_out + mix.share * held_out


def _learn_prior(rows: FineRows, some: np.ndarray, logits: np.ndarray, rng: np.random.Generator) -> Prior:
    n, k = _LEARNING_ROWS, 1 if rows.y.shape[1] == 1 else _LEARNING_OUTPUTS
    some = rng.permutation(some)[:n]
    y = rows.y[some, :k]
    if len(np.unique(y[:, 0])) == 2:
        # Indicators are exactly constant over most neighbors, which the likelihood would reward without end.
        y = y + _LABEL_NOISE * rng.normal(size=y.shape)
    with jax.enable_x64(False):
        prior = learn_locally(
            jax.random.key(rng.integers(2**31)),
            pad(rows.u[some], n, DIRECTIONS),
            pad(y, n, k),
            pad(rows.weight[some], n),
            kernel=kernels.rebuild("mixture", [logits.astype(np.float32)]),
            steps=120,
            blocks=2,
        )
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), prior)


def _stack(prior: Prior, rows: FineRows, predicted: np.ndarray) -> Mix | None:
    """The weighted mean of the ensemble and the layer that is best on held-out rows (Breiman, 1996)."""
    held = ~np.isnan(predicted + rows.held_out)[:, 0]
    if held.sum() < _FEWEST_JUDGED:
        return None
    root = np.sqrt(rows.weight[held, None])
    errors, change = root * (rows.y - rows.held_out)[held], root * (predicted - rows.held_out)[held]
    share = float(np.clip(np.sum(errors * change) / (np.sum(change**2) or 1), 0, 1))
    before, after = (errors**2).sum(axis=1), ((errors - share * change) ** 2).sum(axis=1)
    gain, doubt = np.mean(before - after), np.std(before - after) / np.sqrt(len(before))
    # A large gain may rest on a few rows, which the ensemble missed by far.
    if gain <= max(_WORTHWHILE * before.mean(), min(_SIGNIFICANT * doubt, before.mean() / 4)):
        return None
    return Mix(prior, share, after.mean() / before.mean())


class _PatchFit(NamedTuple):
    units: np.ndarray
    weights: np.ndarray
    level: np.ndarray
    held_out: np.ndarray  # for the leaf's own rows


_radial = jit(radial)


class _Cover:
    """The rows in a prior's metric, cut into leaves, with a center for each different row."""

    def __init__(self, prior: Prior, rows: FineRows, rng: np.random.Generator) -> None:
        n, d = rows.u.shape
        # The same distances, without the columns that only padded.
        self.metric = np.linalg.qr(prior.metric[:d].T).R.T
        self.prior, self.rows, self.v = prior, rows, rows.u @ self.metric.astype(np.float32)
        # Patches cost the cube of their rows, so those of a very large table are smaller.
        self.size = int(_PATCH_ROWS * min(1, (50_000 / n) ** 0.3))
        depth = 0 if n <= self.size else int(np.ceil(np.log2(2 * n / self.size)))
        self.planes, self.leaves = bisect(self.v, depth)
        self.units, centers, count = np.full(n, -1), [], 0
        for own, *_ in self.leaves:
            first = own[distinct(self.v[own])[0]]
            self.units[first], count = count + np.arange(len(first)), count + len(first)
            centers.append(blurred(self.v[first], len(first), rng))
        self.centers = np.concatenate(centers)
        self.softening = np.asarray(
            0.03 * np.median(((self.centers[self.units] - self.v)[self.units >= 0] ** 2).sum(axis=1)) + 1e-12
        )

    def solve(self, judged: np.ndarray, n_rows: int) -> tuple[list[_PatchFit], np.ndarray]:
        """Fit patches that have about `n_rows` among them. Each judged row is predicted without its fold."""
        leaves, held_out = self.leaves[:: max(1, len(self.v) // n_rows)], np.full(self.rows.y.shape, np.nan)
        with jax.enable_x64():
            fits = list(in_threads(lambda leaf: self._patch(leaf, judged), leaves))
        for leaf, fit in zip(leaves, fits, strict=True):
            held_out[leaf.own] = fit.held_out
        return fits, held_out

    def _covariances(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        matrix = euclidean_distances(a - b[0], b - b[0], squared=True)
        for start in range(0, matrix.size, _CHUNK):
            part = matrix.reshape(-1)[start : start + _CHUNK]
            part[:] = np.asarray(_radial(self.prior.kernel, self.softening, pad_rows(part, _CHUNK)))[
                : len(part)
            ]
        return matrix

    def _patch(self, leaf: Leaf, judged: np.ndarray) -> _PatchFit:
        rows, y = leaf.widened(self.v, self.size - len(leaf.own)), self.rows.y
        units = self.units[rows][self.units[rows] >= 0]
        centers, root, fold = self.centers[units], np.sqrt(self.rows.weight[rows, None]), self.rows.fold[rows]
        level = np.average(y[rows], axis=0, weights=self.rows.weight[rows])
        design, targets = self._covariances(self.v[rows], centers), root * (y[rows] - level)
        design *= root
        factor = _factor(design.T @ design + self.prior.noise * self._covariances(centers, centers))
        weights = cho_solve((factor, True), design.T @ targets, check_finite=False)
        residuals, errors = targets - design @ weights, np.full(targets.shape, np.nan)
        for number in np.unique(fold[: len(leaf.own)][judged[leaf.own]]):
            # Woodbury's identity leaves a fold out without another factorization.
            half = solve_triangular(factor, design[fold == number].T, lower=True, check_finite=False)
            errors[fold == number] = np.linalg.solve(
                np.eye(half.shape[1]) - half.T @ half, residuals[fold == number]
            )
        held_out = np.where(judged[rows, None], y[rows] - errors / root, np.nan)
        return _PatchFit(units, weights, level, held_out[: len(leaf.own)])


def _factor(gram: np.ndarray) -> Any:
    """The Cholesky factor, after as small a ridge as rounding allows."""
    for ridge in np.logspace(-13, 0, 14):
        raised = gram.T.copy(order="F")
        raised[np.diag_indices(len(gram))] *= 1 + ridge
        if (factor := cholesky_in_place(raised, clean=False)) is not None:
            return factor
    raise np.linalg.LinAlgError("The fine layer's covariances are not finite. Pass fine_layer=False.")
