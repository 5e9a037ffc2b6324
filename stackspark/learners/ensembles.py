"""Scorers for the MLlib classifiers that are not among the seven: forests, boosting and factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stackspark.learners.scores import Linear, Scorer, Scores, contrasts, per_class, vote_scores
from stackspark.learners.tree import Tree
from stackspark.sparse import Matrix, multiply, to_sparse
from stackspark.stored import stored


@stored("tree_ensemble")
@dataclass(frozen=True)
class TreeEnsemble:
    trees: Sequence[Tree]
    outputs: Sequence[NDArray[np.float64]]  # for each tree, what each node adds: a vote, or a margin
    is_vote: bool

    def scores(self, x: Matrix) -> Scores:
        x = to_sparse(x)
        total = np.sum(
            [out[tree.leaves(x)] for tree, out in zip(self.trees, self.outputs, strict=True)], axis=0
        )
        return vote_scores(total) if self.is_vote else per_class(total)


@stored("factorisation_machine")
@dataclass(frozen=True)
class FactorisationMachine:
    linear: Linear
    factors: NDArray[np.float64]  # features x rank

    def scores(self, x: Matrix) -> Scores:
        x = to_sparse(x)
        own = multiply(x._replace(values=x.values**2), self.factors**2)
        pairs = (multiply(x, self.factors) ** 2 - own).sum(axis=1, keepdims=True) / 2
        return self.linear.scores(x) + per_class(pairs)


@stored("one_vs_rest")
@dataclass(frozen=True)
class OneVsRest:
    members: Sequence[Scorer]

    def scores(self, x: Matrix) -> Scores:
        return np.hstack([contrasts(member.scores(x)) for member in self.members])
