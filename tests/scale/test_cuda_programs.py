"""What can be checked without a GPU: each job's heavy work lies in programs that suit one.

The jobs run on the CPU, but take the paths that they take on an accelerator.
"""

import re

import jax
import numpy as np
import pytest
import scipy.linalg

import rbfjax
from rbfjax import estimators, interpolate, scale
from rbfjax._runtime import compiling
from rbfjax.scale import driving

KEY = jax.random.key(0)
X = np.random.default_rng(0).random((600, 2))
Y = np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1])
SITES = np.random.default_rng(1).random((6000, 2))
HEAVY = 200  # Unknowns, from which a factorization must not be the host's.


def trained(module, **options):
    return module.train(module.init(KEY, X, Y, 5, **options), X, Y, steps=2, **options)


def trial(key, ridge):
    return {"error": rbfjax.losses.mse(rbfjax.init(key, X, Y, 5, ridge=ridge), X, Y)}


JOBS = {
    "training": lambda: trained(rbfjax),
    "streaming": lambda: trained(scale, chunk_rows=256),
    "study": lambda: rbfjax.study(trial, {"ridge": [0.1, 1.0]}, seeds=2),
    "sweep": lambda: rbfjax.sweep(X, Y, {"n_centers": 5, "steps": [0, 2]}, folds=2),
    "estimator": lambda: estimators.RBFRegressor(n_members=1, steps=2).fit(X, Y),
    "gaussian process": lambda: estimators.GaussianProcess(n_members=1).fit(X[:300], Y[:300]),
    "dense interpolation": lambda: interpolate.RBFInterpolator(SITES[:1500], SITES[:1500] ** 2)(SITES),
    "iterative interpolation": lambda: interpolate.RBFInterpolator(SITES, SITES[:, 0] ** 2)(SITES),
}


@pytest.fixture
def programs(monkeypatch):
    """Each program that is run, as it is lowered for CUDA."""
    texts = {}

    def note(function, arguments, named):
        if not compiling._is_transformed():
            lower(function.trace(*arguments, **named))

    def lower(traced):
        if traced.jaxpr not in texts:
            texts[traced.jaxpr] = as_text(traced)

    def as_text(traced):
        return lowered(traced, lowering_platforms=("cuda",)).as_text()

    def lowering(traced, **options):
        lower(traced)
        return lowered(traced, **options)

    def noting(function):
        return lambda *arguments, **named: note(function, arguments, named) or function(*arguments, **named)

    def calling(self, *arguments, **named):
        if not any(isinstance(leaf, compiling.Driver) for leaf in jax.tree.leaves((arguments, named))):
            note(self, arguments, named)
        return call(self, *arguments, **named)

    def planning(jaxpr):
        return [(noting(step) if callable(step) else step, *rest) for step, *rest in plan(jaxpr)]

    def refusing(factor):
        def small_only(matrix, *arguments, **named):
            assert min(np.shape(matrix)[-2:]) < HEAVY, "The host factors a large matrix."
            return factor(matrix, *arguments, **named)

        return small_only

    call, plan, lowered = compiling.Jitted.__call__, driving._plan, jax.stages.Traced.lower
    monkeypatch.setattr(compiling.Jitted, "__call__", calling)
    monkeypatch.setattr(driving, "_plan", planning)
    monkeypatch.setattr(jax.stages.Traced, "lower", lowering)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(compiling.program_cache, "folder", lambda: None)
    for module, names in {
        np.linalg: "cholesky solve inv eigh svd qr lstsq",
        scipy.linalg: "cholesky cho_factor solve lu_factor inv eigh svd qr lstsq",
        scipy.linalg.lapack: "dpotrf spotrf dgetrf dgesv dsysv dposv",
    }.items():
        for name in names.split():
            monkeypatch.setattr(module, name, refusing(getattr(module, name)))
    yield texts.values()


@pytest.fixture(scope="module", autouse=True)
def own_traces():
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.parametrize("job", JOBS)
def test_heavy_work_lowers_for_cuda_without_callbacks_and_at_full_precision(job, programs):
    JOBS[job]()
    text = "\n".join(programs)
    products = re.findall(r"stablehlo.dot_general .*", text)
    assert products and re.search(r"cholesky|potrf|getrf|syevd", text)
    assert not re.search(r"callback|lapack_", text)
    # Only float32 has a shorter form, TF32.
    assert not [line for line in products if "HIGHEST, HIGHEST" not in line and "f32>" in line]
