"""An RBF network with a unit on each row, read as a Gaussian process (Rasmussen and Williams, 2006).

`learn` finds a `Prior` (metric, kernel, amplitude and noise) by the marginal likelihood of up to about a
thousand rows, and `learn_locally` by that of blocks of near neighbors, for any number. `condition` gives the
`Posterior`: its mean as a `Network`, its variance, leave-one-out predictions, and exact updates.

All are pure, for `jit`, `vmap` and `grad`. Targets are a vector, or have columns that share the prior. A row
of weight w has 1/w of the noise, and a row of weight 0 is padding. Exact values need `jax.enable_x64()`:
float32 resolves noise only down to about half a percent of the amplitude's root.

>>> import numpy as np
>>> x = np.linspace(0, 6, 16)[:, None]
>>> fit = condition(learn(x, np.sin(x[:, 0])), x, np.sin(x[:, 0]))
>>> round(float(fit.network(np.array([1.0]))), 2), bool(fit.variance(np.array([1.0])) < 1e-4)
(0.84, True)
"""

from rbfjax.posterior.blocks import learn_locally
from rbfjax.posterior.conditioning import Posterior, condition
from rbfjax.posterior.learning import learn
from rbfjax.posterior.likelihood import log_likelihood
from rbfjax.posterior.prior import Prior

__all__ = ["Posterior", "Prior", "condition", "learn", "learn_locally", "log_likelihood"]
