"""A bottleneck network rebuilds a circle and meat spectra better than PCA of the same dimension.

python -m experiments autoassociative    (1 min)
"""

from experiments.compressing import compare
from experiments.results import Result
from rbfjax.neural import autoassociative


def run() -> Result:
    return compare(autoassociative)
