"""Callable pytrees that compose: scalings and warps before a network, and links after it.

A stage maps a matrix of rows to another. Those defined here compute in NumPy unless given JAX's arrays.
"""

from rbfjax.pipeline.chain import Chain, Formula, Skip, fenced
from rbfjax.pipeline.links import Floor, Link, Pool, Response, Shares
from rbfjax.pipeline.scaling import (
    Scaling,
    Shift,
    by_deviation,
    by_range,
    deviations,
    far_offsets,
    for_float32,
)
from rbfjax.pipeline.warp import Warp, smooth_rank

__all__ = [
    "Chain",
    "Floor",
    "Formula",
    "Link",
    "Pool",
    "Response",
    "Scaling",
    "Shares",
    "Shift",
    "Skip",
    "Warp",
    "by_deviation",
    "by_range",
    "deviations",
    "far_offsets",
    "fenced",
    "for_float32",
    "smooth_rank",
]
