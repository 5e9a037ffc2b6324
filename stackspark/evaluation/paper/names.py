"""What the results call things."""

BASE, META, OVERALL = "base", "meta", "overall"  # the levels
METRICS = ("accuracy", "precision", "recall")
CELL = ["data", "size"]

BEST_ON_TEST = "best learner, picked on the test rows"
STACK_ON_TEST = "stack, picked on the test rows"
BEST_FAIR = "best learner, picked without them"
STACK_FAIR = "stack, picked without them"
VOTE = "majority vote"
DEFAULT = "preset default"
ALL = "all"  # stands for every data set, with a size of 0
