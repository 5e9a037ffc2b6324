"""One class-balanced sample, split as the paper splits it, and vectorised in this process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.base_training import Batch
from stackspark.learners.fitting import stratified_sample
from stackspark.learners.scores import Classes
from stackspark.text.vectoriser import Tokeniser, Vectoriser, chunks, counted_terms
from stackspark.text.vocabulary import HashedTerms, Vocabulary

Positions = NDArray[np.int64]


class Split(NamedTuple):
    """Positions in a sample."""

    base: Positions  # teach the base learners
    meta: Positions  # teach the meta learners
    test: Positions  # judge everything


@dataclass(frozen=True)
class Sample:
    texts: NDArray[np.object_]
    y: Classes
    classes: int
    seed: int

    def split(self, held_out: float) -> Split:
        """Hold that share out from the base learners, and the same share of it from the meta learners."""

        def divide(rows: Positions) -> tuple[Positions, Positions]:
            later = stratified_sample(self.y[rows], round(held_out * len(rows)), self.seed)
            return np.delete(rows, later), rows[later]

        base, rest = divide(np.arange(len(self.y)))
        return Split(base, *divide(rest))

    def vectoriser(self, rows: Positions, tokeniser: Tokeniser, views: Sequence[str]) -> Vectoriser:
        """With the terms of `rows` alone, so that test rows choose nothing."""
        tallies = tokeniser.document_frequencies(self.texts[rows].tolist(), views)

        def vocabulary(view: str) -> Vocabulary:
            settings = tokeniser.settings.terms(view)
            if settings.terms == "hashed":
                return HashedTerms(settings.term_limit())
            return counted_terms(tallies[view], settings, len(rows), view)

        return Vectoriser(tokeniser, {view: vocabulary(view) for view in views})

    def batches(self, rows: Positions, vectoriser: Vectoriser) -> list[Batch]:
        texts, y = self.texts[rows].tolist(), self.y[rows]
        return [Batch(vectoriser.views(texts[chunk]), y[chunk]) for chunk in chunks(texts)]
