"""Decode a word's letters together, so that its stresses form a pattern that training words have."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

_VOWELS, _END = "012", "."
# `floor` is the least probability that an output stands for, and `smoothing` the words that a prior is worth.
DECODING: dict[str, Any] = {"weight": 0.45, "floor": 0.05, "smoothing": 5.0, "vowels": 3, "beam": 12}


class StressPatterns:
    """An n-gram model: the chance of a letter's stress, given those of the letter and the vowels before."""

    def __init__(self, words: Sequence[str]) -> None:
        self._symbols = sorted({*"".join(words), _END})
        self._counts: dict[Any, np.ndarray] = defaultdict(lambda: np.zeros(len(self._symbols)))
        self._evidence: dict[Any, dict[str, float]] = {}
        for word in words:
            for place, stress in enumerate(word + _END):
                for context in ((), *self._contexts(word[:place])):
                    self._counts[context][self._symbols.index(stress)] += 1

    @staticmethod
    def _contexts(before: str) -> tuple[Any, Any]:
        vowels = "".join(stress for stress in before if stress in _VOWELS)[-DECODING["vowels"] :]
        return (vowels,), (vowels, before[-1:])

    def evidence(self, before: str) -> dict[str, float]:
        """For each next symbol, the logarithm of its chance here over its chance anywhere."""
        contexts = self._contexts(before)
        if contexts not in self._evidence:
            chances = np.full(len(self._symbols), 1 / len(self._symbols))
            for counts in map(self._counts.__getitem__, contexts):
                chances = (counts + DECODING["smoothing"] * chances) / (counts.sum() + DECODING["smoothing"])
            ratios = chances * self._counts[()].sum() / self._counts[()]
            self._evidence[contexts] = dict(zip(self._symbols, np.log(ratios).tolist(), strict=True))
        return self._evidence[contexts]

    def best(self, letters: Sequence[dict[str, float]]) -> str:
        """A word's stresses by beam search, from the logarithm of each one's probability at each letter."""
        beam = {"": 0.0}
        for scores in [*letters, {_END: 0.0}]:
            grown = {}
            for before, total in beam.items():
                evidence = self.evidence(before)
                for stress, score in scores.items():
                    grown[before + stress] = total + score + DECODING["weight"] * evidence[stress]
            beam = dict(heapq.nlargest(DECODING["beam"], grown.items(), key=lambda item: item[1]))
        return next(iter(beam))[:-1]


def by_word(outputs: np.ndarray, train: Any, test: Any) -> np.ndarray:
    """A phoneme and a stress for each test letter, among the pairs that this letter had in training."""
    codes, rows, pairs = np.unique(train.y, axis=0, return_index=True, return_inverse=True)
    sounds, cells = train.sounds[rows], test.letter[:, None] * len(codes) + np.arange(len(codes))
    unseen = ~np.isin(cells, train.letter * len(codes) + pairs)
    scores = np.log(np.maximum(outputs, DECODING["floor"])) @ codes.T - 100.0 * unseen
    # The patterns know only stresses, so each stress stands for its likeliest phoneme.
    best = {s: np.where(sounds[:, 1] == s, scores, -np.inf).argmax(axis=1) for s in sorted({*sounds[:, 1]})}
    letters = [{s: float(row[chosen[i]]) for s, chosen in best.items()} for i, row in enumerate(scores)]

    def words(of: Any) -> list[np.ndarray]:
        return np.split(np.arange(len(of.word)), np.flatnonzero(np.diff(of.word)) + 1)

    patterns = StressPatterns(["".join(train.sounds[word, 1]) for word in words(train)])
    stresses = "".join(patterns.best([letters[i] for i in word]) for word in words(test))
    return sounds[[best[stress][i] for i, stress in enumerate(stresses)]]
