"""What either placement is given to train the base level, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stackspark.model.base_level import Branch
from stackspark.model.base_training import BranchPlan
from stackspark.settings import Settings
from stackspark.spark.checkpoints import Checkpoints
from stackspark.spark.held_out import HeldOut
from stackspark.spark.rows import Rows
from stackspark.spark.sources import Source
from stackspark.spark.splits import Splits


@dataclass(frozen=True)
class BaseRun:
    rows: Rows
    source: Source
    plans: Sequence[BranchPlan]
    splits: Splits
    settings: Settings
    checkpoints: Checkpoints


class BaseResult(NamedTuple):
    branches: list[Branch]
    held_out: list[list[HeldOut]]  # each inner list covers all the meta rows, for some of the branches
