"""An RBF classifier on probabilistic principal components recognizes faces better than eigenfaces do.

python -m experiments faces    (about 40 s; downloads the images unless RBFJAX_DATA holds them)
"""

from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from rbfjax.classic import ppca_rbf

SEEDS = range(10)
COMPONENTS = (5, 10, 20, 40, 80)
PER_PERSON = 5


def run() -> Result:
    images, people = datasets.faces()
    x = images.reshape(len(images), -1).astype(float)
    numbers: dict[str, Any] = {"eigenfaces": [], "ppca": [], "chosen": []}
    chosen_sizes = []
    for seed in SEEDS:
        train = np.random.default_rng(seed).random((40, 10)).argsort(axis=1).ravel() < PER_PERSON
        scores = PCA(max(COMPONENTS), random_state=0).fit(x[train]).transform(x)
        nearest = [
            KNeighborsClassifier(1)
            .fit(scores[train, :q], people[train])
            .score(scores[~train, :q], people[~train])
            for q in COMPONENTS
        ]
        models = [ppca_rbf(x[train], people[train], q, rescale=False) for q in COMPONENTS]
        radial = [np.mean(model.predict(x[~train]) == people[~train]) for model in models]
        best = int(np.argmin([model.latent.score for model in models]))
        chosen_sizes.append(COMPONENTS[best])
        for name, accuracy in {"eigenfaces": nearest, "ppca": radial, "chosen": radial[best]}.items():
            numbers[name].append(100 * np.array(accuracy))
    return Result(
        settings={"components": COMPONENTS, "training_images_per_person": PER_PERSON},
        seeds=list(SEEDS),
        numbers=numbers,
        drawing={"chosen_components": chosen_sizes},
        data={"faces": fingerprint(images, people)},
        tolerance=Tolerance(0, 2.5),
    )
