"""An RBF classifier on probabilistic principal components beats eigenfaces and matches an SVM, but not LDA.

python -m experiments faces    (about a minute; downloads the images unless RBFJAX_DATA holds them)
"""

from functools import cache
from typing import Any

import numpy as np
from jax import Array
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from experiments import datasets
from experiments.results import Result, Tolerance, fingerprint
from experiments.trials import nested, run_trials, seed_of
from rbfjax.classic import ppca_rbf

SEEDS = range(10)
COMPONENTS = (5, 10, 20, 40, 80)
PER_PERSON = 5
SVM: dict[str, Any] = {"C": [10, 1000], "gamma": [0.03, 0.3, 1.0]}  # on components of total variance 1
PEERS: dict[str, Any] = {
    "eigenfaces": (KNeighborsClassifier(1), {}),
    "lda": (LinearDiscriminantAnalysis(solver="lsqr"), {"shrinkage": [0.0, 0.01, 0.1]}),
    "svm": (SVC(), SVM),
}


def run() -> Result:
    images, people = datasets.faces()
    x = images.reshape(len(images), -1).astype(float)

    @cache
    def split(seed: int) -> tuple[np.ndarray, np.ndarray]:
        train = np.random.default_rng(seed).random((40, 10)).argsort(axis=1).ravel() < PER_PERSON
        return train, PCA(max(COMPONENTS), random_state=0).fit(x[train]).transform(x)

    def trial(key: Array, method: str, components: int) -> dict[str, float]:
        """The percent of test faces recognized, and how well the training faces alone speak of the model."""
        train, scores = split(seed_of(key))
        model: Any
        if method in PEERS:
            inputs = scores[:, :components] / np.linalg.norm(scores[train, :components].std(axis=0))
            model = GridSearchCV(*PEERS[method], cv=PER_PERSON).fit(inputs[train], people[train])
            merit = model.best_score_
        else:
            inputs, model = x, ppca_rbf(x[train], people[train], components, rescale=False)
            merit = -model.latent.score
        return {"right": 100 * np.mean(model.predict(inputs[~train]) == people[~train]), "merit": merit}

    table = run_trials(trial, {"method": [*PEERS, "ppca"], "components": COMPONENTS}, SEEDS, compile=False)
    chosen = table.loc[table.groupby(["method", "seed"], sort=False)["merit"].idxmax()]
    return Result(
        settings={"components": COMPONENTS, "training_images_per_person": PER_PERSON, "svm": SVM},
        seeds=list(SEEDS),
        numbers={
            "right": nested(table, "right", "method", "components"),
            "chosen": nested(chosen, "right", "method"),
        },
        drawing={"chosen_components": nested(chosen, "components", "method")},
        data={"faces": fingerprint(images, people)},
        tolerance=Tolerance(0, 2.5),
    )
