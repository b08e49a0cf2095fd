"""Longitudes and latitudes as points on a sphere, between which distances are chords.

A kernel that suits space suits any surface in it, which is not so for distances along great circles.
The radius makes a short chord as long as its arc in degrees.
"""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rbfjax._runtime.precision import namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax.records import storable

RADIUS = 180 / math.pi
_NAMES = ({"lon", "long", "lng", "longitude"}, {"lat", "latitude"})


@storable("interpolate.Sphere")
@pytree
@dataclasses.dataclass(frozen=True)
class Sphere:
    """The map from rows with a longitude and a latitude in these columns to x, y, z and the other columns."""

    longitude: int = dataclasses.field(metadata={"static": True})
    latitude: int = dataclasses.field(metadata={"static": True})

    def __call__(self, x: Any) -> Any:
        """The points in space."""
        xp = namespace(x)
        others = [x[:, k] for k in self._others(x)]
        return xp.stack([*self._partial(x, 0, 0), *others], axis=1)

    def _others(self, x: Any) -> list[int]:
        return [k for k in range(x.shape[1]) if k not in (self.longitude, self.latitude)]

    def _partial(self, x: Any, east: int, north: int) -> list[Any]:
        """A derivative of x, y and z, of these orders in the two angles. Each turns a cosine by 90°."""
        xp = namespace(x)
        lon = xp.deg2rad(x[:, self.longitude] % 360 + 90 * east)
        lat = xp.deg2rad(x[:, self.latitude] + 90 * north)
        size = RADIUS ** (1 - east - north)
        ring = size * xp.cos(lat)
        return [ring * xp.cos(lon), ring * xp.sin(lon), (east == 0) * size * xp.sin(lat)]

    def pull_back(self, x: np.ndarray, gradient: np.ndarray, hessian: np.ndarray | None = None) -> np.ndarray:
        """By the chain rule, the gradient or the Hessian in the columns of x from those in space."""
        (n, d), angles = x.shape, (self.longitude, self.latitude)
        jacobian, curvature = np.zeros((n, d + 1, d)), np.zeros((n, d + 1, d, d))
        jacobian[:, range(3, d + 1), self._others(x)] = 1
        for i, first in enumerate(angles):
            jacobian[:, :3, first] = np.transpose(self._partial(x, 1 - i, i))
            for j, second in enumerate(angles):
                curvature[:, :3, first, second] = np.transpose(self._partial(x, 2 - i - j, i + j))
        if hessian is None:
            return np.einsum("n...a,nai->n...i", gradient, jacobian)
        turned = np.einsum("n...ab,nai,nbj->n...ij", hessian, jacobian, jacobian)
        return turned + np.einsum("n...a,naij->n...ij", gradient, curvature)

    def strays(self, x: np.ndarray) -> np.ndarray:
        """The rows whose angles cannot be degrees of longitude and latitude."""
        return np.flatnonzero((abs(x[:, self.longitude]) > 720) | (abs(x[:, self.latitude]) > 90 + 1e-9))

    def checked(self, x: np.ndarray, rows: str = "Row") -> np.ndarray:
        """The points in space, for a user's rows."""
        if len(strays := self.strays(x)):
            lon, lat = x[strays[0], [self.longitude, self.latitude]]
            raise ValueError(
                f"{rows} {strays[0]} has longitude {lon:g} and latitude {lat:g}. They must be in degrees, "
                "with the latitude between -90 and 90. Are the two swapped?"
            )
        return self(x)

    def unwrapped(self, x: np.ndarray) -> np.ndarray:
        """The rows with the longitudes of a region in one run, where their numbering cuts through it."""
        lon = x[:, self.longitude]
        ring = np.sort(lon % 360)
        gaps = np.diff(ring, append=ring[0] + 360)
        if np.ptp(lon) < 360 - gaps.max() + 90:
            return x
        west = ring[(gaps.argmax() + 1) % len(ring)]
        x = x.copy()
        x[:, self.longitude] = (lon % 360 - west) % 360 + west - 360 * (west > 180)
        return x


def named(columns: Sequence[str] | None) -> Sphere | None:
    """The sphere of the columns whose names hold words such as "lon" and "Latitude", if one of each does."""
    words = [{w.lower() for w in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)} for name in columns or ()]
    east, north = ([k for k, found in enumerate(words) if found & names] for names in _NAMES)
    return Sphere(east[0], north[0]) if len(east) == len(north) == 1 and east != north else None
