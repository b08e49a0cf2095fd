"""Compiling is most of a small job. These are the ways to do less of it."""

from functools import partial

import jax
import platformdirs

OLDER_XLA = jax.__version_info__ < (0, 11)
"""Whether XLA's CPU code is that of JAX 0.10, which favors other forms of a few computations."""

# Where XLA still has its older code generator for CPUs, that takes about half the time.
# Some programs then run slower, as Adam steps in a sweep do, so measure before using it.
QUICK = {"xla_cpu_use_fusion_emitters": False} if OLDER_XLA else {}

quick_jit = partial(jax.jit, compiler_options=QUICK)
"""`jax.jit` for front doors. Not for pure functions: JAX refuses it inside another `jit`."""


def enable_compilation_cache() -> None:
    """Keep compiled programs between processes, in `JAX_COMPILATION_CACHE_DIR` or a per-user folder."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("rbfjax") / "compiled"
        try:
            # Whoever can write to the cache can run code in this process.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
