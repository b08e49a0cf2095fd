from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from rbfjax._runtime import factoring
from rbfjax.posterior.assessment import Assessment, Design
from rbfjax.posterior.hypothesis import Hypothesis


def drawn(seed, rows=12, features=2, **kind):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    design = Design.of(x, np.sin(x.sum(axis=1)) + 0.1 * rng.normal(size=rows), rng.uniform(0.5, 2, rows))
    return Hypothesis.first(x, **{"warped": True, "ridge": True} | kind, rng=rng), design


def covariance(prior, a, b):
    u, v = (np.column_stack([prior.inputs(x), x @ prior.direction]) for x in (a, b))
    wide, narrow, rough = (cdist(u * metric, v * metric) for metric in prior.metrics)
    functions = np.exp(-(wide**2)), np.exp(-(narrow**2)), (1 + 3 * rough) * np.exp(-3 * rough)
    return 1 + np.tensordot(prior.shares, functions, 1)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 3), st.booleans(), st.booleans())
def test_the_gradient_equals_differences_of_the_loss(seed, features, is_warped, ridge):
    start, design = drawn(seed, features=features, warped=is_warped, ridge=ridge)
    step = 1e-5 * np.random.default_rng(seed).normal(size=len(start.point))
    up, down = (Assessment(replace(start, point=start.point + s), design).loss for s in (step, -step))
    np.testing.assert_allclose(Assessment(start, design).derivatives[0] @ step, (up - down) / 2, rtol=1e-4)


def test_the_loss_the_moments_and_leave_one_out_equal_the_textbook():
    start, (x, y, weight, _) = start, design = drawn(0, warped=False)
    found, prior, new = Assessment(start, design), start.prior(), x[:3] + 0.3
    matrix, across = covariance(prior, x, x) + np.diag(prior.noise / weight), covariance(prior, new, x)
    amplitude = y @ np.linalg.solve(matrix, y) / len(y)
    density = multivariate_normal(cov=amplitude * matrix).logpdf(y) + len(y) * np.log(2 * np.pi * np.e) / 2
    np.testing.assert_allclose(found.loss, np.sum((start.point - start.center) ** 2) / 2 - density)
    variance = amplitude * np.diag(covariance(prior, new, new) - across @ np.linalg.solve(matrix, across.T))
    expected = across @ np.linalg.solve(matrix, y), variance
    np.testing.assert_allclose(found.posterior.moments(new)[:2], expected)
    left_out = matrix[0, 1:] @ np.linalg.solve(matrix[1:, 1:], y[1:])
    np.testing.assert_allclose(found.posterior.leave_one_out(y)[0][0], y[0] - left_out)


def test_an_accelerator_gets_what_numpy_does(monkeypatch):
    start, design = drawn(1, rows=200)
    expected = Assessment(start, design)
    gradient = expected.derivatives[0]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(factoring, "in_numpy", None)
    found = Assessment(start, design)
    assert found.loss == pytest.approx(expected.loss)
    np.testing.assert_allclose(found.derivatives[0], gradient, atol=1e-6)
