"""Compiling is most of a small job. These are the ways to do less of it, and to keep only so much of it."""

import importlib
import inspect
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, partial, update_wrapper
from types import MethodType
from typing import Any

from rbfjax._runtime import program_cache
from rbfjax._runtime.deferred import Array, jax
from rbfjax._runtime.memory import require_memory
from rbfjax._runtime.precision import is_numpy

MOST_PROGRAMS = 64
"""Compiled between two releases. Each takes up to 500 of the 65,530 memory maps that Linux allows."""
MOST_RELEASED = 512
"""Traces released before JAX's own caches are emptied too, which keep something of every shape."""
_FEW_SHAPES = 2
_DEBUGGING = ("jax_disable_jit", "jax_debug_nans", "jax_debug_infs")

_traces: dict["Jitted", int] = {}  # For each function, since its programs were last released.
_tracing = threading.local()
_programs = _released = 0
_forked = _uses_own_code = False


def older_xla() -> bool:
    """Whether XLA's CPU code is that of JAX 0.10, which favors other forms of a few computations."""
    return jax.__version_info__ < (0, 11)


def quick_options() -> dict[str, Any]:
    """Where XLA still has its older code generator for CPUs, that takes about half the time.

    Its loops that work in place, as an exponential after a product does, run up to seven times slower.
    """
    return {"xla_cpu_use_fusion_emitters": False} if older_xla() else {}


class Driver(ABC):
    """A leaf of a `Jitted` function's arguments that runs the program itself. The function sees `value`."""

    value: Any

    @abstractmethod
    def run(self, jaxpr: Any, arguments: list[Any]) -> list[Any]:
        """The program's outputs."""


class Jitted:
    """`jax.jit` for a module's functions, whose programs are kept on disk and do not pile up in memory.

    After every `MOST_PROGRAMS` new programs, the functions that have met more than a few shapes release
    theirs. A result too large for memory is refused. Finding a kept program takes about 30 µs at each call,
    which a function that users call in tight loops saves by `kept=False`.
    """

    def __init__(
        self, function: Callable[..., Any], *, quick: bool = False, kept: bool = True, **options: Any
    ) -> None:
        update_wrapper(self, function)
        self._function, self._quick, self._kept, self._options = function, quick, kept, options
        self._compiled: dict[Any, Callable[..., Any] | None] = {}
        self._locks: dict[Any, threading.Lock] = {}
        self._was_read = False

    @cached_property
    def _nested(self) -> Any:
        """Without the compiler's options, which JAX refuses inside another program."""

        def counted(*arguments: Any, **named: Any) -> Any:
            nested = getattr(_tracing, "active", False)
            self._count(nested)
            _tracing.active = True
            try:
                result = self._function(*arguments, **named)
            finally:
                _tracing.active = nested
            if not nested:
                self._require_room(result)
            return result

        importlib.import_module("jax.extend.backend").register_backend_cache(self, "rbfjax")
        options: dict[str, Any] = self._options | {"compiler_options": None}
        return jax.jit(update_wrapper(counted, self._function), **options)

    @cached_property
    def _jitted(self) -> Any:
        options: dict[str, Any] = dict(self._options)
        if self._quick:
            options["compiler_options"] = quick_options() | options.get("compiler_options", {})
        return jax.jit(self._nested.__wrapped__, **options)

    @cached_property
    def _static(self) -> set[int | str]:
        """The static arguments, both by place and by name."""
        given = [self._options.get(f"static_arg{kind}", ()) for kind in ("nums", "names")]
        chosen = {key for keys in given for key in ([keys] if isinstance(keys, int | str) else keys)}
        parameters = inspect.signature(self._function).parameters.values()
        places = [
            {p.name, p.name if p.kind is p.KEYWORD_ONLY else place} for place, p in enumerate(parameters)
        ]
        return chosen.union(*(both for both in places if both & chosen))

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if is_numpy():
            return self._function(*arguments, **named)
        refuse_forked()
        jitted = self._jitted
        if _is_transformed():
            return self._nested(*arguments, **named)
        if not self._kept:
            return jitted(*arguments, **named)
        compiled, moving = self._kept_program(arguments, named)
        if compiled is not None:
            return compiled(*moving[0], **moving[1])
        if drivers := [leaf for leaf in jax.tree.leaves(moving) if isinstance(leaf, Driver)]:
            return self._driven(drivers[0], moving, arguments, named)
        return jitted(*arguments, **named)

    def program(self, *arguments: Any, **named: Any) -> Any:
        """The compiled program for arguments like these. It takes those that are not static."""
        refuse_forked()

        def fresh() -> Any:
            return self.trace(*arguments, **named).lower().compile()

        return self._kept_program(arguments, named, fresh)[0] or fresh()

    def _kept_program(self, arguments: Any, named: Any, otherwise: Any = lambda: None) -> tuple[Any, Any]:
        """The program, or None if it cannot be kept, and the arguments that are not static."""
        static = self._static
        fixed = [item for item in (*enumerate(arguments), *named.items()) if item[0] in static]
        moving = (
            tuple(value for place, value in enumerate(arguments) if place not in static),
            {name: value for name, value in named.items() if name not in static},
        )
        try:
            leaves, structure = jax.tree.flatten(moving)
            settings = jax.config.values
            key = (
                structure,
                tuple(map(_shape, leaves)),
                tuple((place, type(value), value) for place, value in fixed),
                tuple(settings.values()),
            )
            compiled = self._compiled.get(key, self)
        except (TypeError, ValueError):  # JAX runs it on its device, or says what is wrong.
            return None, moving
        if compiled is self:
            with self._locks.setdefault(key, threading.Lock()):
                if (compiled := self._compiled.get(key, self)) is self:
                    compiled = self._compiled[key] = (
                        self._find(key, settings, arguments, named) or otherwise()
                    )
        return compiled, moving

    def _driven(self, driver: Driver, moving: Any, arguments: Any, named: Any) -> Any:
        moving, arguments, named = jax.tree.map(
            lambda leaf: driver.value if leaf is driver else leaf, (moving, arguments, named)
        )
        traced = self.trace(*arguments, **named)
        return traced.out_tree.unflatten(driver.run(traced.jaxpr, jax.tree.leaves(moving)))

    def _find(self, key: Any, settings: dict[str, Any], arguments: Any, named: Any) -> Any:
        """The program from the disk, or else compiled and written there; None if it cannot be kept."""
        if any(settings[name] for name in _DEBUGGING) or jax.process_count() > 1:
            return None
        structure, shapes, fixed, _ = key
        recipe = self._function, self._quick, self._options, structure, repr(shapes), fixed, settings
        if not (entry := program_cache.Entry(recipe)):
            return None
        if (compiled := entry.load(structure)) is not None:
            self._count(nested=False)
            self._require_room(compiled.out_info)
            return compiled
        lowered, hits = self._jitted.trace(*arguments, **named).lower(), program_cache.hits_in_jax()
        compiled = lowered.compile()
        # A program that JAX has read from its own cache cannot be written again whole.
        self._was_read |= program_cache.hits_in_jax() > hits
        if not (_uses_own_code or self._was_read):
            entry.store(compiled)
        return compiled

    def _count(self, nested: bool) -> None:
        if not nested:
            _make_room()
        _traces[self] = _traces.get(self, 0) + 1

    def _require_room(self, result: Any) -> None:
        arrays = [leaf for leaf in jax.tree.leaves(result) if hasattr(leaf, "dtype")]
        n_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in arrays)
        job = f"The result of {self._function.__name__.lstrip('_')}"
        require_memory(n_bytes, job, "Use fewer rows at a time, or a smaller model.", on_device=True)

    def trace(self, *arguments: Any, **named: Any) -> Any:
        """As `jax.jit(function).trace`."""
        return self._jitted.trace(*arguments, **named)

    def cache_clear(self) -> None:
        """Forget the programs that were found. `jax.clear_caches` calls this."""
        self._compiled, self._locks = {}, {}

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return partial(Jitted, quick=self._quick, kept=self._kept, **self._options), (self._function,)


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """A `Jitted` function. The options are that class's and `jax.jit`'s."""
    return Jitted(function, **options)


quick_jit = partial(jit, quick=True)
"""`jit` with `quick_options`, for programs that take far longer to compile than to run."""


def _shape(leaf: Any) -> Any:
    place = leaf.sharding if isinstance(leaf, Array) and leaf.committed else None
    if place is not None and place.device_set != {jax.devices()[0]}:
        raise TypeError("Programs are kept only for the first device.")
    return jax.typeof(leaf), place


@cache
def _untransformed() -> tuple[Callable[[], Any], Any]:
    state = importlib.import_module("jax.extend.core").get_opaque_trace_state
    with jax.core.eval_context():
        return state, state()


def _is_transformed() -> bool:
    """Whether the caller runs under `jit`, `vmap`, `grad` or the like."""
    state, plain = _untransformed()
    return state() != plain


def note_own_code() -> None:
    """Say that a name stands for the user's code. Once a trace has met one, no more programs are kept."""
    global _uses_own_code
    _uses_own_code |= getattr(_tracing, "active", False)


def _make_room() -> None:
    global _programs, _released
    refuse_forked()
    _programs += 1
    if _programs > MOST_PROGRAMS:
        _programs = 1
        _released += sum(count for count in _traces.copy().values() if count > _FEW_SHAPES)
        _release()
        if _released > MOST_RELEASED:
            _released = 0
            jax.clear_caches()


def _release() -> None:
    for function, count in _traces.copy().items():
        if count > _FEW_SHAPES:
            _traces.pop(function, None)
            function.cache_clear()
            function._jitted.clear_cache()
            function._nested.clear_cache()


def _after_fork() -> None:
    global _forked
    _forked = _forked or _programs > 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def refuse_forked() -> None:
    """Raise in a fork of a process that had run JAX, where a program would wait for threads that are gone."""
    if _forked:
        raise RuntimeError(
            "This process was forked after JAX had started, and JAX would hang in it. Start workers with "
            'multiprocessing.get_context("spawn"), or use joblib or threads.'
        )
