"""All the settings of a training run. conf/presets/default.toml explains each one."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, StringConstraints, model_validator

from stackspark.settings.learners import AnyLearner, LearnerSettings
from stackspark.settings.section import Section
from stackspark.settings.text import TextSettings

MEGABYTE = 1_000_000


def _kind_defaults_to_name(learners: Any) -> Any:
    if not isinstance(learners, dict):
        return learners
    return {name: {"kind": name, **own} if isinstance(own, dict) else own for name, own in learners.items()}


def _some_are_enabled(learners: dict[str, LearnerSettings]) -> dict[str, LearnerSettings]:
    if not enabled(learners):
        raise ValueError("at least one learner must be enabled")
    return learners


def _is_not_reserved(name: str) -> str:
    if name in ("label", "outside", "stack", "fold", "row"):
        raise ValueError("the meta DataFrame uses that name; call the learner something else")
    return name


def enabled(learners: dict[str, Any]) -> dict[str, LearnerSettings]:
    return {name: learner for name, learner in learners.items() if learner.enabled}


# No underscore: it joins a learner's name to the rest of a meta column's.
LearnerName = Annotated[
    str, StringConstraints(pattern=r"^[a-z][a-z0-9-]*$"), AfterValidator(_is_not_reserved)
]
Learners = Annotated[
    dict[LearnerName, AnyLearner], BeforeValidator(_kind_defaults_to_name), AfterValidator(_some_are_enabled)
]


class MetaSettings(Section):
    features: Literal["scores", "classes"]
    rows: Literal["folds", "holdout"]
    holdout: float = Field(gt=0, le=0.5)
    max_holdout_rows: int = Field(ge=100)
    refit: bool
    learners: Learners

    @model_validator(mode="after")
    def _candidates_fit_in_tasks(self) -> Self:
        if any(learner.kind == "mllib" for learner in self.learners.values()):
            raise ValueError("a meta learner runs in one task, and so cannot be of kind mllib")
        return self


class DecisionSettings(Section):
    class_weights: Literal["equal", "balanced"] | dict[str, PositiveFloat]
    tune_for: str = Field(pattern=r"^(|accuracy|balanced_accuracy|f[12](:.+)?)$")
    unsure_below: float = Field(ge=0, lt=1)


class NetworkSettings(Section):
    learners: list[str] = Field(max_length=4)
    budget: float = Field(gt=0, le=1)
    min_rows: int = Field(ge=100)
    max_rows: int = Field(ge=100, le=100_000)
    epochs: int = Field(ge=1, le=50)


class DeepSettings(Section):
    model: str
    revision: str
    budget: float = Field(gt=0, le=1)
    max_rows: int = Field(ge=100, le=50_000)
    max_tokens: int = Field(ge=32, le=8_192)
    prompt: str = Field(max_length=60, pattern=r"^$|\{mask\}")
    quantise: Literal["auto"] | bool


class FewLabelsSettings(Section):
    unlabelled_rows: int = Field(ge=0, le=200_000)
    teacher_rows: int = Field(ge=100, le=50_000)
    teacher_tokens: int = Field(ge=32, le=8_192)


class Settings(Section):
    seed: int = Field(ge=0, lt=2**31)
    placement: Literal["auto", "tasks", "cluster", "mllib"]
    task_budget_mb: PositiveFloat
    chars_budget_mb: PositiveFloat
    pairs_budget_mb: PositiveFloat
    folds: int = Field(ge=2, le=20)
    text: TextSettings
    learners: Learners
    meta: MetaSettings
    network: NetworkSettings
    decision: DecisionSettings
    deep: DeepSettings
    few_labels: FewLabelsSettings

    @model_validator(mode="after")
    def _skips_name_base_learners(self) -> Self:
        if any(learner.skips for learner in self.learners.values()):
            raise ValueError("skips is for meta learners; to leave a base learner out, set enabled=false")
        for name, learner in self.meta.learners.items():
            if unknown := set(learner.skips) - set(self.learners):
                raise ValueError(
                    f"meta.learners.{name}.skips names {min(unknown)!r}, which is no base learner"
                )
        return self

    @property
    def most_meta_rows(self) -> int | None:
        """A transformer must read every meta row that it is responsible for."""
        return int(self.deep.max_rows / self.deep.budget) if self.deep.model else None

    @property
    def base_learners(self) -> dict[str, LearnerSettings]:
        return enabled(self.learners)

    @property
    def views(self) -> list[str]:
        """The views that some learner reads."""
        return sorted({view for learner in self.base_learners.values() for view in learner.views})

    def views_for(self, text_bytes: int) -> list[str]:
        """The views worth making of that much text. Past its budget, a view takes too long."""
        budgets = {"words": math.inf, "chars": self.chars_budget_mb, "pairs": self.pairs_budget_mb}
        return sorted(
            {
                view
                for learner in self.base_learners.values()
                for view in learner.views
                if text_bytes <= budgets[view] * MEGABYTE or "words" not in learner.views
            }
        )
