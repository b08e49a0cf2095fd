"""Radial profiles, each a function of the squared scaled distance s = r² = ‖x − c‖² / spread².

Working in r² keeps derivatives finite at a center, where the gradient of a norm is not.
The built-in profiles compute a NumPy array with NumPy.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rbfjax._runtime.compiling import note_own_code
from rbfjax._runtime.deferred import Array, jax, with_jax
from rbfjax._runtime.precision import namespace
from rbfjax._runtime.pytrees import pytree
from rbfjax._runtime.xla import decay

Profile = Callable[[Array], Array]


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A radial profile and what solvers need to know about it.

    It is a pytree, whose leaves are the profile's parameters.

    Attributes:
        name: The name that `get` accepts.
        profile: φ as an elementwise function of r², or a callable pytree such as `jax.tree_util.Partial`.
        smooth: Whether a rounding error in r² near 0, even one that makes it negative, stays small in φ.
        log_profile: ln φ, for profiles that underflow far from a center.
        degree: The lowest degree of polynomial tail that makes interpolation unique; −1 for none.
        sign: The sign that makes the profile (conditionally) positive definite.
        derivatives: The highest order of derivative in x that exists at a center.
    """

    name: str
    profile: Profile
    smooth: bool = False
    log_profile: Profile | None = None
    degree: int = -1
    sign: int = 1
    derivatives: float = math.inf

    def __call__(self, r2: Array) -> Array:
        """Evaluate the profile at squared scaled distances."""
        return self.profile(r2)

    def tree_flatten_with_keys(self) -> tuple[list[Any], Any]:
        """The parameters, and all else. Functions inside a profile, as in Equinox, are no parameters."""
        leaves, structure = jax.tree.flatten(self.profile)
        if all(map(callable, leaves)):
            return [], self
        functions = tuple(leaf if callable(leaf) else None for leaf in leaves)
        numbers = [leaf for leaf in leaves if not callable(leaf)]
        rest = dataclasses.replace(self, profile=(structure, functions))  # type: ignore[arg-type]
        return [(jax.tree_util.SequenceKey(index), leaf) for index, leaf in enumerate(numbers)], rest

    @classmethod
    def tree_unflatten(cls, rest: Any, parameters: Any) -> "Kernel":
        """The kernel with these parameters."""
        if not parameters:
            return rest
        (structure, functions), numbers = rest.profile, iter(parameters)
        leaves = [next(numbers) if function is None else function for function in functions]
        return dataclasses.replace(rest, profile=structure.unflatten(leaves))

    def __repr__(self) -> str:
        return f"Kernel({self.name!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return (get, (self.name,)) if KERNELS.get(self.name) is self else super().__reduce_ex__(protocol)


with_jax(lambda jax: jax.tree_util.register_pytree_with_keys_class(Kernel))


def of_radius(profile: Profile, series: tuple[float, ...] = ()) -> Profile:
    """Turn a function of r into a function of r² whose derivatives are right at r = 0.

    `series` holds the coefficients of 1, r², r⁴… in the function's expansion about 0. It stands in
    where the chain rule through the square root would cancel or divide by zero. Without it the
    function keeps its value at 0 and has no derivatives there.
    """

    def squared(r2: Array) -> Array:
        xp = namespace(r2)
        info = xp.finfo(xp.result_type(r2, 1.0))
        near = r2 <= (info.eps if series else info.tiny**0.5)
        if series:
            at_center = sum(coefficient * r2**power for power, coefficient in enumerate(series))
        else:
            at_center = xp.nan_to_num(profile(xp.zeros((), info.dtype)))
        return xp.where(near, at_center, profile(xp.sqrt(xp.where(near, 1, r2))))

    return squared


def _matern(name: str, rate: float, polynomial: Profile, series: tuple[float, ...]) -> Kernel:
    """The Matérn profile p(a) exp(−a), with a = rate · r."""
    profile = of_radius(lambda r: polynomial(rate * r) * namespace(r).exp(-rate * r), series)
    log_profile = of_radius(lambda r: namespace(r).log(polynomial(rate * r)) - rate * r, (0.0, series[1]))
    return Kernel(name, profile, smooth=True, log_profile=log_profile, derivatives=2 * len(series) - 2)


def _thin_plate(r2: Array) -> Array:
    """r² ln r, as ½ r² ln r²: without the square root it is twice as fast."""
    xp = namespace(r2)
    return 0.5 * r2 * xp.log(xp.where(r2 <= xp.finfo(xp.result_type(r2, 1.0)).tiny ** 0.5, 1, r2))


def _wendland(r: Array) -> Array:
    return (namespace(r).maximum(1 - r, 0) ** 2) ** 2 * (4 * r + 1)


gaussian = Kernel("gaussian", decay, smooth=True, log_profile=lambda r2: -r2)
multiquadric = Kernel("multiquadric", lambda r2: namespace(r2).sqrt(1 + r2), smooth=True, degree=0, sign=-1)
inverse_multiquadric = Kernel("inverse_multiquadric", lambda r2: 1 / namespace(r2).sqrt(1 + r2), smooth=True)
inverse_quadratic = Kernel("inverse_quadratic", lambda r2: 1 / (1 + r2), smooth=True)
linear = Kernel("linear", of_radius(lambda r: r), degree=0, sign=-1, derivatives=0)
cubic = Kernel("cubic", of_radius(lambda r: r**2 * r), smooth=True, degree=1, derivatives=2)
quintic = Kernel(
    "quintic", of_radius(lambda r: (r**2) ** 2 * r), smooth=True, degree=2, sign=-1, derivatives=4
)
thin_plate = Kernel("thin_plate", _thin_plate, smooth=True, degree=1, derivatives=1)
matern32 = _matern("matern32", math.sqrt(3), lambda a: 1 + a, (1.0, -3 / 2))
matern52 = _matern("matern52", math.sqrt(5), lambda a: 1 + a + a**2 / 3, (1.0, -5 / 6, 25 / 24))
wendland = Kernel("wendland", of_radius(_wendland, (1.0, -10.0)), smooth=True, derivatives=2)

KERNELS: dict[str, Kernel] = {
    kernel.name: kernel
    for kernel in (
        gaussian,
        multiquadric,
        inverse_multiquadric,
        inverse_quadratic,
        linear,
        cubic,
        quintic,
        thin_plate,
        matern32,
        matern52,
        wendland,
    )
}


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class _Mixture:
    logits: Any  # Without a fourth, the order 1/2 has no share.

    def __call__(self, r2: Array) -> Array:
        xp = namespace(self.logits, r2)
        shares = xp.exp(self.logits - self.logits.max())
        analytic, twice, once, rough = (*(shares / shares.sum()).astype(xp.result_type(r2, 1.0)), 0)[:4]

        def matern(r: Array) -> Array:
            a = 3 * r
            return (twice + once + rough + a * (twice + once + a * (twice / 3))) * xp.exp(-a)

        series = twice + once + rough, -1.5 * twice - 4.5 * once
        return analytic * xp.exp(-r2) + of_radius(matern, series)(r2)


mixture = Kernel("mixture", _Mixture(np.zeros(4)), derivatives=0)
"""A weighted mean of the Gaussian and the Matérn profiles of order 5/2, 3/2 and 1/2, these three in a = 3r.

Its parameters are the logarithms of the weights, so descent can choose how smooth a function is.
"""

smooth_mixture = Kernel("smooth_mixture", _Mixture(np.zeros(3)), smooth=True, derivatives=2)
"""`mixture` without the order 1/2, which has a cusp at its center."""


@pytree
@dataclasses.dataclass(frozen=True, eq=False)
class _Hyperbolic:
    log_smoothness: Any

    def __call__(self, r2: Array) -> Array:
        xp = namespace(self.log_smoothness, r2)
        s = xp.exp(xp.asarray(self.log_smoothness, xp.result_type(r2, 1.0)))
        return xp.exp((xp.sqrt(abs(r2 + s * s)) - s) * -(1 + s))


hyperbolic = Kernel("hyperbolic", _Hyperbolic(np.zeros(())), smooth=True)
"""exp((1 + s)(s − √(s² + r²))), which is exp(−r) at s = 0 and exp(−r²/2) at s = ∞. Its parameter is ln s."""

_LEARNABLE = {kernel.name: kernel for kernel in (mixture, smooth_mixture, hyperbolic)}

KernelLike = str | Kernel | Profile

_REGISTERED: dict[str, Kernel] = {}


def _spelled(name: str) -> str:
    return name.lower().replace("-", "_").replace(" ", "_").removesuffix("_spline")


def register(name: str, function: Profile, **properties: Any) -> Kernel:
    """Name a kernel of your own, so that networks with it can be saved, loaded and swept.

    `function` takes r², or is a callable pytree, whose parameters are then saved with each network.
    `properties` are those of `Kernel`. A process that loads such a network registers the kernel first.

    >>> register("cauchy", lambda r2: 1 / (1 + r2), smooth=True) is get("cauchy")
    True
    """
    if _spelled(name) in KERNELS | _LEARNABLE:
        raise ValueError(f'"{name}" is a built-in kernel. Choose another name.')
    if not callable(function):
        raise TypeError(f"A kernel is a function of r², not {function!r}.")
    kernel = function if isinstance(function, Kernel) else Kernel(name, function)
    _REGISTERED[_spelled(name)] = dataclasses.replace(kernel, name=name, **properties)
    return _REGISTERED[_spelled(name)]


def get(kernel: KernelLike) -> Kernel:
    """Look up a kernel by name, or wrap a function of r².

    >>> get("thin_plate_spline")
    Kernel('thin_plate')
    """
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        own = Kernel(getattr(kernel, "__name__", "custom"), kernel)
        return dataclasses.replace(_registered_as(own) or own, profile=kernel)
    known = KERNELS | _LEARNABLE | _REGISTERED
    if (name := _spelled(str(kernel))) not in known:
        raise ValueError(
            f"Unknown kernel {kernel!r}. Use a function of r², or one of: {', '.join(known)}. "
            "rbfjax.kernels.register names one of your own."
        )
    if name in _REGISTERED:
        note_own_code()
    return known[name]


def _registered_as(kernel: Kernel) -> Kernel | None:
    """The registered kernel that differs from this one only in its parameters, or that it gives some to."""
    for known in (_LEARNABLE | _REGISTERED).values():
        structure: Any = jax.tree.structure(known)
        same = structure == jax.tree.structure(dataclasses.replace(known, profile=kernel.profile))
        if same or (
            isinstance(kernel.profile, jax.tree_util.Partial) and kernel.profile.func is known.profile
        ):
            return known
    return None


def describe(kernel: Kernel) -> tuple[str, Any] | None:
    """The name and the parameters from which `rebuild` makes the kernel; None unless it is registered."""
    if KERNELS.get(kernel.name) is kernel:
        return kernel.name, []
    if (known := _registered_as(kernel)) is None:
        return None
    profile: Any = kernel.profile
    applied = getattr(profile, "func", None) is known.profile
    return known.name, (profile.args, profile.keywords) if applied else jax.tree.leaves(kernel)


def rebuild(name: str, parameters: Any) -> Kernel:
    """The kernel that `describe` described."""
    known = get(name)
    if known.name in KERNELS:
        return known
    if known.name in _LEARNABLE:
        return dataclasses.replace(known, profile=type(known.profile)(*parameters))  # type: ignore[misc]
    if isinstance(parameters, list):
        return jax.tree.unflatten(jax.tree.structure(known), parameters)
    arguments, keywords = parameters
    return dataclasses.replace(known, profile=jax.tree_util.Partial(known.profile, *arguments, **keywords))
