"""Pick the phrases of a review that are worth testing, from a rough value for each token."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stackspark.ensemble.stack import Stack
from stackspark.text.cleaning import Places

_LONGEST = 4  # tokens
_JOINING_SHARE = 0.3  # A neighbour joins a phrase if it has this share of the strongest token's value.
_CLAUSE_END = re.compile(r"[.,;:!?()<\n。，、；：！？]")


class PhraseGroup(NamedTuple):
    """The phrases around each copy of one word. They are removed together, as any copy may do the work."""

    places: list[tuple[int, int]]
    shares: NDArray[np.float64]  # of the group's weight, for each place
    direction: float  # 1 if they should support the label, else -1


def word_weights(stack: Stack) -> list[NDArray[np.float32]]:
    """For each learner that is linear in word n-grams: contrasts x (1 + terms), as `term_weights` gives."""
    return [
        weights
        for pipeline in stack.pipelines
        if pipeline.view == "words"
        for weights in pipeline.term_weights.values()
    ]


def weights_for(
    term_weights: NDArray[np.float32], label: int, columns: NDArray[np.int32]
) -> NDArray[np.float32]:
    """What these terms add in favour of the class `label`."""
    if len(term_weights) == 1:
        return term_weights[0, columns + 1] * (1 if label else -1)
    return term_weights[label, columns + 1]


def linear_values(
    term_weights: list[NDArray], label: int, columns: NDArray[np.int32], shortest: int
) -> NDArray:
    """A rough value for each token: the weights of the n-grams that hold it. All learners count equally."""
    total = np.zeros(len(columns))
    for learner in term_weights if len(columns) else ():
        by_size = enumerate(weights_for(learner, label, columns).T, shortest)
        values = sum(np.convolve(weights, np.full(size, 1 / size))[: len(total)] for size, weights in by_size)
        total += values / (np.abs(values).max() or 1)
    return total


def phrase_groups(
    text: str, places: Places, words: NDArray[np.uint64], values: NDArray, count: int
) -> list[PhraseGroup]:
    """Grow phrases that do not overlap around the `count` words with the strongest values."""
    free, spans = values.tolist(), places.tolist()  # A token that joins a phrase has its value set to 0.

    def grow(peak: int) -> tuple[int, int]:
        first = last = peak
        while last - first + 1 < _LONGEST:
            pulls = {
                at: free[at] / free[peak]
                for at in (first - 1, last + 1)
                if 0 <= at < len(free)
                and not _CLAUSE_END.search(text, spans[min(at, first)][0], spans[max(at, last)][1])
            }
            if not pulls or pulls[best := max(pulls, key=pulls.__getitem__)] < _JOINING_SHARE:
                break
            first, last = min(best, first), max(best, last)
        return first, last + 1

    found: list[PhraseGroup] = []
    for peak in np.argsort(-np.abs(values), kind="stable").tolist():
        if len(found) == count:
            break
        if not free[peak]:
            continue
        phrases, strengths = [], []
        for copy in [peak, *np.flatnonzero(words == words[peak]).tolist()]:
            if free[copy] * values[peak] > 0:
                start, end = grow(copy)
                phrases.append((spans[start][0], spans[end - 1][1]))
                strengths.append(sum(free[start:end]))
                free[start:end] = [0.0] * (end - start)
        found.append(PhraseGroup(phrases, np.divide(strengths, sum(strengths)), np.sign(values[peak])))
    return found
