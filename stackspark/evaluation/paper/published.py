"""Accuracies from the text of doi:10.32604/iasc.2021.019101. It does not give them all."""

from stackspark.evaluation.paper.names import BASE, META, OVERALL, STACK_ON_TEST

_LEARNERS = ("knn", "rpart", "nb", "lda", "nnet", "svm", "ctree")
_ALONE = {
    ("amazon", 3_000): (66, 64, 75, 78, 79, 79, 73),
    ("amazon", 10_000): (68, 65, 76, 80, 80, 80, 74),
    ("imdb", 3_000): (72, 67, 76, 79, 78, 77, 71),
    ("imdb", 10_000): (73, None, 79, 82, 77, 82, 74),
    ("yelp", 3_000): (None, 72, None, 89, 87, None, None),
}
_BEST_STACK = {  # and its meta learners
    ("amazon", 3_000): (80, ("nb", "nnet")),
    ("imdb", 3_000): (84, ()),
    ("yelp", 3_000): (91, ("rpart",)),
}


def published_accuracy(data: str, size: int, level: str, name: str) -> float | None:
    """For a data set that is named after one of the paper's."""
    cell = next((it for it in _ALONE if it[0] in data.lower() and it[1] == size), ("", 0))
    best, meta_learners = _BEST_STACK.get(cell, (None, ()))
    figures = {(BASE, learner): it for learner, it in zip(_LEARNERS, _ALONE.get(cell, ()), strict=False)}
    figures |= {(OVERALL, STACK_ON_TEST): best} | {(META, learner): best for learner in meta_learners}
    percent = figures.get((level, name))
    return None if percent is None else percent / 100
