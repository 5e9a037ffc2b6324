"""Everything that is measured on one sample. One Spark task does this."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stackspark.evaluation.paper import studies
from stackspark.evaluation.paper.bench import Bench, joined
from stackspark.evaluation.paper.procedures import (
    Record,
    judge_as_paper,
    judge_default,
    train_as_paper,
    train_by_folds,
)
from stackspark.evaluation.paper.sample import Sample
from stackspark.settings import Settings
from stackspark.text.vectoriser import Tokeniser, Vectoriser
from stackspark.text.vocabulary import HashedTerms

Findings = dict[str, list[Record]]  # by table

_WARM_UP_ROWS = 60


class Preset(NamedTuple):
    tokeniser: Tokeniser
    settings: Settings

    def seeded(self, seed: int) -> "Preset":
        return self._replace(settings=self.settings.model_copy(update={"seed": seed}))


@dataclass(frozen=True)
class Experiment:
    paper: Preset
    default: Preset | None = None  # with it, the studies run too

    def run(self, sample: Sample) -> Findings:
        paper = self.paper.seeded(sample.seed)
        split = sample.split(paper.settings.meta.holdout)
        if self.default:
            _warm_up(sample, *paper)
        theirs = train_as_paper(sample, split, *paper)
        terms = sum(vocabulary.width for vocabulary in theirs.vectoriser.vocabularies.values())
        findings = {"scores": list(judge_as_paper(theirs)), "vocabulary": [{"terms": terms}]}
        if self.default is None:
            return findings
        default = self.default.seeded(sample.seed)
        ours = train_by_folds(sample, split, *default)
        findings["scores"].append(judge_default(ours))
        findings |= {"subsets": [], "costs": []}
        for name, trained, settings in (
            ("paper", theirs, paper.settings),
            ("default", ours, default.settings),
        ):
            rows = joined([trained.meta_rows, trained.test_rows])  # the studies pick nothing
            findings["subsets"] += [{"preset": name, **it} for it in studies.learner_subsets(rows, settings)]
            findings["costs"] += [
                {"preset": name, **it} for it in studies.learner_costs(trained, rows, settings)
            ]
        findings["features"] = list(studies.term_limits(sample, split, ours.vectoriser, default.settings))
        return findings


def _warm_up(sample: Sample, tokeniser: Tokeniser, settings: Settings) -> None:
    """A process's first fit loads libraries, which must not count as a learner's cost."""
    rows = np.arange(_WARM_UP_ROWS)
    words = Vectoriser(tokeniser, dict.fromkeys(settings.views, HashedTerms(_WARM_UP_ROWS)))
    Bench.fit(sample.batches(rows, words), sample.classes, settings)
