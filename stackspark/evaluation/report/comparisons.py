"""Measure what each base learner adds to the stack."""

import math

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.meta_features import meta_inputs
from stackspark.ensemble.selection import CrossValidation, MetaRows
from stackspark.metrics import PairedComparison
from stackspark.settings.learners import LdaSettings

_MOST_META_ROWS = 30_000


def contributions(rows: MetaRows, learners: list[str]) -> dict[str, PairedComparison]:
    """For each learner, compare a linear meta learner on all the learners with one that lacks it."""
    if len(learners) < 2:
        return {}
    sample = rows.take(slice(None, None, math.ceil(len(rows.y) / _MOST_META_ROWS)))

    def correct(members: list[str]) -> NDArray[np.bool_]:
        inputs = meta_inputs(sample.features, members, "scores")
        return CrossValidation(sample, inputs, LdaSettings(kind="lda"), 0).scores().argmax(axis=1) == sample.y

    with_all = correct(learners)
    return {
        name: PairedComparison.of(with_all, correct([other for other in learners if other != name]))
        for name in learners
    }
