"""The paper's experiment, repeated on any labelled reviews. This module holds the names in its results.

Read in this order: `grid` draws the samples and runs `experiment` on each, which trains by the `procedures`.
Then `claims` tests the paper's claims, `tables` averages the runs, and `report` writes the page.
"""

BASE, META, OVERALL = "base", "meta", "overall"  # the levels at which accuracy is reported
METRICS = ("accuracy", "precision", "recall")
CELL = ["data", "size"]  # A cell of the grid is one data set at one sample size.

BEST_ON_TEST = "best learner, picked on the test rows"
STACK_ON_TEST = "stack, picked on the test rows"
BEST_FAIR = "best learner, picked without them"
STACK_FAIR = "stack, picked without them"
VOTE = "majority vote"
DEFAULT = "preset default"
ALL = "all"  # stands for every data set, with a size of 0
