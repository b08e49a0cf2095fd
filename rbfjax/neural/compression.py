"""What autoassociative and input-training networks share: a decoder, and the search for latent inputs."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from rbfjax import mlp, validation
from rbfjax._runtime.pytrees import pytree
from rbfjax.basis import Basis, squared_distances
from rbfjax.data.names import column_names, select_columns
from rbfjax.mlp import MLP
from rbfjax.neural.models import Model, Training, describe
from rbfjax.pipeline import Chain, Scaling
from rbfjax.records import storable
from rbfjax.ridge import solve_psd
from rbfjax.training import Damping
from rbfjax.training.supervised import fit_rows

_ANCHORS = 256
_STEPS = 30


def _seen(model: tuple[MLP, Array], observed: Array) -> Array:
    return observed * mlp.apply(*model)


@storable("neural.Placement")
@pytree
@dataclasses.dataclass(frozen=True)
class Placement:
    """x ↦ the z that minimizes ‖decoder(z) − x‖², over the entries of x that are not NaN.

    The search starts from the best of the `anchors`, and goes on by Levenberg–Marquardt.
    """

    decoder: MLP
    anchors: np.ndarray

    def __call__(self, x: Array) -> Array:
        decoder, anchors = jax.lax.stop_gradient((self.decoder, jnp.asarray(self.anchors)))
        images = mlp.apply(decoder, anchors)

        def place(row: Array) -> Array:
            observed, row = ~jnp.isnan(row), jnp.nan_to_num(row)
            fixed = jax.lax.stop_gradient(row).astype(images.dtype)
            distances = squared_distances(Basis(images, jnp.where(observed, 0, jnp.inf)), fixed)
            rows, start = (observed, fixed, jnp.ones(1, images.dtype)), anchors[jnp.argmin(distances)]
            options: Any = {"build": lambda z: (decoder, z), "tolerance": 1e-10, "goal": 1e-24}
            z = fit_rows(_seen, start, rows, _STEPS, Damping(1e-3, 0.1, 10.0), **options).params[1]

            # A Newton step of length zero carries the derivatives of the minimum (implicit function theorem).
            slope = jax.grad(lambda z: jnp.sum((_seen((self.decoder, z), observed) - row) ** 2))
            step = solve_psd(jax.lax.stop_gradient(jax.jacfwd(slope)(z)), slope(z))
            return z - jnp.nan_to_num(step - jax.lax.stop_gradient(step))

        return jax.lax.map(place, jnp.asarray(x)[:, None, :])

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.decoder.biases[-1])

    def errors(self, x: np.ndarray) -> np.ndarray:
        """Each row's least squared error, averaged over its observed entries."""
        return np.nanmean((Chain((self, self.decoder)).evaluate(x) - x) ** 2, axis=1)


def placement(decoder: MLP, latents: np.ndarray, seed: int) -> Placement:
    """A search that starts from a sample of the training rows' latent inputs."""
    return Placement(
        decoder, latents[np.resize(np.random.default_rng(seed).permutation(len(latents)), _ANCHORS)]
    )


@storable("neural.Compression")
@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Compression(Model):
    """A map from rows to a few latent inputs and back. NaN marks a missing value, which is estimated.

    Its `training` losses are mean squared errors of standardized columns.

    Attributes:
        search: Finds the latent inputs of rows with missing values.
        limit: The squared error from which a row is taken to hold a fault.
    """

    search: Placement
    limit: float

    def _scaled(self, x: Any) -> np.ndarray:
        values = validation.as_numbers(select_columns(x, self.columns), "x")
        rows = self._rows(np.where(np.isnan(values), 0, values))
        missing = np.isnan(values).reshape(rows.shape)
        needed = self.search.anchors.shape[1]
        if (lacking := np.flatnonzero((~missing).sum(axis=1) < needed)).size:
            raise ValueError(f"Row {lacking[0]} of x has too many gaps: placing it takes {needed} values.")
        return np.where(missing, np.nan, self.chain.stages[0](rows))

    def encode(self, x: Any) -> np.ndarray:
        """The latent inputs of the rows of `x`, with shape (rows, components)."""
        rows = self._scaled(x)
        latents, gaps = self.chain[1:2].evaluate(rows), np.isnan(rows).any(axis=1)
        if gaps.any() and isinstance(self.chain.stages[1], MLP):
            latents[gaps] = Chain((self.search,)).evaluate(rows[gaps])
        return latents

    def decode(self, latents: Any) -> np.ndarray:
        """The rows that these latent inputs stand for."""
        latents = validation.as_matrix(latents, "latents", n_features=self.search.anchors.shape[1])
        return self.chain[2:].evaluate(latents)

    def predict(self, x: Any) -> np.ndarray:
        """The rows rebuilt from their latent inputs: with less noise, and with missing values filled in."""
        return self.decode(self.encode(x))

    def find_faults(self, x: Any, most: int = 1) -> np.ndarray:
        """Mark the readings that disagree with the rest of their row (Kramer, 1992), at `most` so many a row.

        In a row whose error is over the limit, the culprit is the reading whose absence helps most.
        """
        rows = self._scaled(x)
        faults, columns = np.zeros(rows.shape, bool), np.arange(rows.shape[1])
        # With only one spare reading, leaving out any of them would explain the row.
        if len(columns) < (needed := self.search.anchors.shape[1] + 2):
            raise ValueError(f"Telling which column is faulty takes {needed} columns, not {len(columns)}.")
        for _ in range(validation.count("most", most)):
            enough = (~np.isnan(rows)).sum(axis=1) >= needed
            suspects = np.flatnonzero(enough & (self.search.errors(rows) > self.limit))
            without = [self.search.errors(np.where(columns == j, np.nan, rows[suspects])) for j in columns]
            culprits = np.where(np.isnan(rows[suspects].T), np.inf, without).argmin(axis=0)
            rows[suspects, culprits], faults[suspects, culprits] = np.nan, True
        return faults

    def filter(self, x: Any, most: int = 1) -> np.ndarray:
        """As `predict`, but ignoring the readings that `find_faults` marks."""
        rows = self.chain.stages[-1](self._scaled(x))
        return self.predict(np.where(self.find_faults(rows, most), np.nan, rows))

    def __repr__(self) -> str:
        return f"{self.title}, decoded by a {describe(self.network)}.\n{self.training}"


def compression(
    title: str, x: Any, scaling: Scaling, encoder: Any, search: Placement, training: Training
) -> Compression:
    """Assemble the model. A fault is an error of over twice what 99% of the rows of `x` stay under."""
    rows = scaling(validation.as_matrix(x))
    limit = 2 * float(np.quantile(search.errors(rows[:: 1 + len(rows) // 2048]), 0.99))
    chain = Chain((scaling, encoder, search.decoder, scaling.inverse))
    return Compression(title, chain, training, column_names(x), search, max(limit, 1e-12))
