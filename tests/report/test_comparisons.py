import numpy as np

from stackspark.ensemble.selection import MetaRows
from stackspark.evaluation.report.comparisons import contributions


def test_a_learner_adds_only_what_no_other_knows():
    draw = np.random.default_rng(0)
    y = draw.integers(2, size=3_000)
    shared, own = ((y + draw.normal(size=len(y)))[:, None] for _ in range(2))
    features = {"twin": shared, "copy": shared, "loner": own, "noise": draw.normal(size=(len(y), 1))}
    added = contributions(MetaRows(features, y, np.arange(len(y)), 2), list(features))
    assert [name for name, duel in added.items() if duel.is_clear and duel.gain > 0] == ["loner"]
