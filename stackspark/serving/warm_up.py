"""Compile every kernel now, so that the first real job need not: `python -m stackspark.serving.warm_up`."""

import numpy as np

from stackspark.aspects.training import fit_mention_model
from stackspark.ensemble.base_training import Batch, fit_pipelines, plan_pipelines
from stackspark.ensemble.word_order import RoutedRows, TrainingSet, term_evidence
from stackspark.learners import solver, svm
from stackspark.learners.scores import one_hot
from stackspark.settings import load_settings
from stackspark.sparse import concatenate_scaled
from stackspark.text.vectoriser import Tokeniser, Vectoriser, counted_terms, fingerprints
from stackspark.text.vocabulary import Vocabulary


def warm_up() -> None:
    settings = load_settings()
    tokeniser = Tokeniser.latest(settings.text)
    texts = [f"review {row} is {('bad', 'fair', 'good')[row % 3]}" for row in range(90)]
    fingerprints(texts)
    tokeniser.tokens([text.split() for text in texts])
    vocabularies: dict[str, Vocabulary] = {
        view: counted_terms(tally, settings.text.terms(view), len(texts), view)
        for view, tally in tokeniser.document_frequencies(texts, settings.views).items()
    }
    views = Vectoriser(tokeniser, vocabularies).views(texts)
    for classes in (2, 3):
        batch = Batch(views, np.minimum(np.arange(len(texts)) % 3, classes - 1))
        for pipeline in fit_pipelines(
            plan_pipelines(settings, settings.views), [batch], classes, settings.seed
        ):
            pipeline.scores(views)
            if pipeline.is_linear_in_words(settings.network.learners) and views.order:
                evidence = term_evidence(pipeline, settings.network.learners)
                routed = RoutedRows(one_hot(batch.y, classes), batch.y, 0 * batch.y)
                TrainingSet(routed, views.order, {0: evidence}, settings.network).fit(batch.y > 0, 0)
        counts = views.counts["words"]
        objective = solver.Objective(solver.squared_hinge, 1, classes, True)
        x, scales = concatenate_scaled([counts], np.ones(counts.width, np.float32))
        start = svm.descend(x, batch.y, classes, 1.0, 0.0, 1, settings.seed, scales).weights
        solver.sum_derivatives(objective, np.ascontiguousarray(start), True, [(counts, batch.y)])
    mention_model = fit_mention_model(texts, np.arange(len(texts)) % 2, 2)
    assert mention_model is not None
    mention_model.mentions(texts, {"review": ["review"]}, [0, 1])


if __name__ == "__main__":
    warm_up()
