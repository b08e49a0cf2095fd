"""JAX's on-disk compilation cache, for the command line and the experiments."""

import jax
import platformdirs


def enable_compilation_cache() -> None:
    """Keep compiled programs between processes, in `JAX_COMPILATION_CACHE_DIR` or a per-user folder."""
    if jax.config.jax_compilation_cache_dir is None:
        folder = platformdirs.user_cache_path("rbfjax") / "compiled"
        try:
            # Whoever can write to the cache can run code in this process.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError:
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
