"""Kohonen's self-organizing map, trained in batches."""

import dataclasses
from functools import partial
from typing import Any

import numpy as np

from rbfjax import validation
from rbfjax._runtime.compiling import quick_jit
from rbfjax._runtime.deferred import Array, jax, jnp
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.padding import call_padded, pad_rows
from rbfjax._runtime.precision import in_float64, is_x64
from rbfjax._runtime.xla import first_smallest
from rbfjax.basis import Basis, make_basis, map_tiles, squared_distances
from rbfjax.centers import cluster_sums
from rbfjax.classic.rows import gaussians, read_rows, shared_size
from rbfjax.classic.smoother import kernel_mean
from rbfjax.fitted import Fitted, HiddenUnits
from rbfjax.pipeline import Chain, Shift, deviations, far_offsets
from rbfjax.records import storable

EPOCHS = 12
FINAL_RADIUS = 0.3
_ORDERING_ROWS = 2048


def grid(shape: Any, topology: str = "hexagonal") -> np.ndarray:
    """The places of a line or a sheet of units, with neighbors 1 apart. The first side runs fastest."""
    validation.one_of("topology", topology, ("hexagonal", "rectangular"))
    sides = [validation.count("Each side of shape", side) for side in np.ravel(shape).tolist()]
    if len(sides) not in (1, 2):
        raise ValueError(f"shape needs one side or two, as in (5, 8), not {shape!r}.")
    up, across = np.divmod(np.arange(np.prod(sides)), sides[0])
    if topology == "rectangular" or 1 in sides:
        return np.column_stack([across, up]).astype(float)
    return np.column_stack([across + up % 2 / 2, up * 3**0.5 / 2])


@quick_jit
def epoch(centers: Array, places: Array, x: Array, weight: Array, radius: float) -> Array:
    """Move every center to a weighted mean of the rows (Kohonen, 2013).

    A row counts exp(−g² / 2 radius²), where g is the distance on the grid to the unit that wins it.
    """
    shifts, totals = cluster_sums(centers, x, weight)
    means = centers + shifts / jnp.where(totals > 0, totals, 1)[:, None]
    apart = squared_distances(make_basis(places), places) / (2 * radius**2)
    return kernel_mean(jnp.where(totals > 0, apart, jnp.inf), means, totals)


def _principal_sheet(x: np.ndarray, weight: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The grid laid over the leading principal axes of centered `x`, its longer side along the first."""
    _, lengths, axes = np.linalg.svd(x * np.sqrt(weight / weight.sum())[:, None], full_matrices=False)
    axes = axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]
    sheet = ((places - places.mean(axis=0)) / deviations(places))[:, np.argsort(-np.ptp(places, axis=0))]
    return sheet[:, : len(axes)] @ (axes * lengths[:, None])[:2]


def organize(
    x: np.ndarray,
    weight: np.ndarray,
    places: np.ndarray,
    epochs: int = EPOCHS,
    radius: float | None = None,
    final_radius: float = FINAL_RADIUS,
) -> np.ndarray:
    """Train the centers of a grid on centered rows `x`, in float32."""
    size = np.abs(x).max() or 1
    x, weight = (x / size).astype(np.float32), weight / weight.mean()
    start = max(np.ptp(places, axis=0).max() / 4, 1, final_radius) if radius is None else radius
    radii = np.geomspace(final_radius, start, epochs - epochs // 4)[::-1]
    # Ordering the map needs only a few rows for each unit. All of them settle it.
    some = np.random.default_rng(0).permutation(len(x))[: max(_ORDERING_ROWS, 20 * len(places))]
    centers = _train(_principal_sheet(x[some], weight[some], places), places, x[some], weight[some], radii)
    return size * _train(centers, places, x, weight, np.full(epochs // 4, final_radius))


def _train(
    centers: np.ndarray, places: np.ndarray, x: np.ndarray, weight: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    size = shared_size(len(x))
    padded = pad_rows(x, size), np.pad(weight, (0, size - len(x)))
    with jax.enable_x64(False):
        centers, places, x, weight = jax.device_put((centers, places, *padded))
        for radius in radii:
            centers = epoch(centers, places, x, weight, float(radius))
        return np.asarray(centers, np.float64)


@quick_jit
def _two_nearest(basis: Basis, x: Array) -> tuple[Array, Array, Array]:
    def tile(basis: Basis, x: Array) -> tuple[Array, Array, Array]:
        r2 = squared_distances(basis, x)
        first = first_smallest(r2)
        second = first_smallest(jnp.where(jnp.arange(r2.shape[1]) == first[:, None], jnp.inf, r2))
        return first, second, jnp.linalg.norm((x - basis.centers[first]) / basis.spreads, axis=1)

    return map_tiles(tile, basis, x)


@storable("classic.SelfOrganizingMap")
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SelfOrganizingMap(Fitted):
    """A trained map.

    Attributes:
        centers: Each unit's prototype, in the units of the data.
        places: Each unit's place on the grid, with shape (units, 2).
        scales: What each input is divided by in a distance.
        columns: The inputs' names, if it was fitted to a data frame.
    """

    centers: np.ndarray
    places: np.ndarray
    scales: np.ndarray
    columns: tuple[str, ...] | None

    @property
    def n_features_in_(self) -> int:
        """The number of inputs."""
        return self.centers.shape[1]

    def pure_form(self) -> Any:
        """The units as a basis, whose largest activation is the winner's."""
        offset = 0 * self.centers[0] if is_x64() else far_offsets(self.centers[0], 1 / self.scales[0])
        basis = gaussians(self.centers - offset, self.scales)
        return Chain((Shift(offset), basis)) if offset.any() else basis

    def hidden_units(self) -> HiddenUnits:
        return HiddenUnits(self.centers, None)

    def _match(self, x: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return in_float64(
            call_padded, partial(_two_nearest, gaussians(self.centers, self.scales)), self._rows(x)
        )

    def predict(self, x: Any) -> np.ndarray:
        """For each row, the number of the unit whose prototype is nearest."""
        return self._match(x)[0]

    def quantization_error(self, x: Any) -> float:
        """The mean distance from a row to the nearest prototype."""
        return float(self._match(x)[2].mean())

    def topographic_error(self, x: Any) -> float:
        """The share of rows whose two nearest prototypes do not touch on the grid, even at a corner."""
        first, second, _ = self._match(x)
        return float(np.mean(np.linalg.norm(self.places[first] - self.places[second], axis=1) > 1.5))

    @property
    def links(self) -> np.ndarray:
        """The pairs of units that are neighbors on the grid, with shape (pairs, 2)."""
        apart = np.linalg.norm(self.places[:, None] - self.places, axis=2)
        return np.argwhere(np.triu(apart < 1.01, 1))

    @property
    def u_matrix(self) -> np.ndarray:
        """For each unit, the mean distance from its prototype to its neighbors' (Ultsch and Siemon, 1990)."""
        links, m = self.links, len(self.centers)
        lengths = np.linalg.norm(
            (self.centers[links[:, 0]] - self.centers[links[:, 1]]) / self.scales, axis=1
        )
        return np.bincount(links.ravel(), lengths.repeat(2), m) / np.bincount(
            links.ravel(), minlength=m
        ).clip(1)

    def __repr__(self) -> str:
        return f"newsom: {len(self.centers):,} units in {self.centers.shape[1]}-D"


def newsom(
    x: Any,
    shape: Any = (5, 8),
    topology: str = "hexagonal",
    *,
    epochs: int = EPOCHS,
    radius: float | None = None,
    final_radius: float = FINAL_RADIUS,
    rescale: bool = False,
    sample_weight: Any = None,
) -> SelfOrganizingMap:
    """Train a self-organizing map from a start on the principal axes. The same rows give the same map.

    Args:
        x: Inputs, a sample in each row.
        shape: The units along each side of the grid; one number gives a line.
        topology: "hexagonal" or "rectangular".
        epochs: The first three quarters shrink the radius, on a sample of the rows if there are many.
        radius: The neighborhood's first radius on the grid; by default a quarter of the longer side.
        final_radius: Its last. A smaller one quantizes better, and a larger one gives a smoother map.
        rescale: Measure each input in standard deviations.
        sample_weight: One weight for each row.
    """
    validation.positive("radius", [final_radius, 1 if radius is None else radius])
    rows, places = (
        read_rows(x, np.zeros(np.shape(x)[:1]), sample_weight, rescale=rescale),
        grid(shape, topology),
    )
    require_memory(32 * len(places) ** 2, f"A map of {len(places):,} units", "Use a smaller shape.")
    centers = organize(
        rows.standardized, rows.weight, places, validation.count("epochs", epochs), radius, final_radius
    )
    return SelfOrganizingMap(rows.restore(centers), places, rows.scales, rows.columns)
