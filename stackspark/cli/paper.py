"""`stackspark paper`: repeat the paper's experiment on the user's reviews."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Self

from pyspark.sql import SparkSession

from stackspark.cli.local_settings import Needs
from stackspark.cli.output import console
from stackspark.cli.session import spark_session
from stackspark.errors import SettingsError
from stackspark.evaluation.paper import grid, report
from stackspark.evaluation.paper.experiment import Experiment, Preset
from stackspark.evaluation.paper.grid import DataSet, Run, check_size, run_grid
from stackspark.progress import log
from stackspark.reviews.dump import open_dump
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.settings import Settings
from stackspark.settings.loading import load_settings, parse_assignments
from stackspark.spark.runtime.attempts import claim, is_claimed
from stackspark.spark.runtime.file_systems import open_folder
from stackspark.spark.training.vocabulary import make_tokeniser

_USED_SETTINGS = ("seed", "text.", "learners.", "meta.learners.", "meta.features", "meta.holdout")
_GENERIC_NAME = re.compile(r"train|test|data|reviews?|part-.*|.*[*?\[{].*|", re.IGNORECASE)


@dataclass(frozen=True)
class Plan:
    """The command's options, checked before Spark starts."""

    sizes: list[int]
    seeds: range
    settings: Settings
    studies: bool

    @classmethod
    def of(cls, sizes: str, seeds: int, assignments: list[str], studies: bool) -> Self:
        try:
            numbers = sorted({int(size) for size in sizes.split(",")})
        except ValueError:
            raise SettingsError(f"--sizes {sizes} is not a list of numbers; write it as 3000,10000") from None
        if seeds < 1:
            raise SettingsError(f"--seeds {seeds} would run nothing; give 1 or more")
        changes = parse_assignments(assignments)
        settings = load_settings("paper", changes)
        if unused := [key for key in changes if not key.startswith(_USED_SETTINGS)]:
            raise SettingsError(f"the experiment does not use the setting {unused[0]}; leave it out")
        if any(learner.kind == "mllib" for learner in settings.base_learners.values()):
            raise SettingsError("a sample is learnt in one task, so MLlib's learners cannot take part")
        return cls(numbers, range(settings.seed, settings.seed + seeds), settings, studies)

    def experiment(self) -> Experiment:
        presets = [self.settings, *([load_settings("default")] if self.studies else [])]
        return Experiment(*(Preset(make_tokeniser(settings.text), settings) for settings in presets))


def run(
    inputs: list[str], options: ReadOptions, plan: Plan, output: str, overwrite: bool, resume: bool
) -> None:
    with spark_session(Needs(inputs, "training")) as spark, ExitStack() as dumps:
        folder = open_folder(spark, output)
        stored = grid.earlier_runs(folder, overwrite, resume or is_claimed(spark, output))
        data_sets, experiment = _read(spark, dumps, inputs, options, plan.sizes), plan.experiment()
        keys = {
            (sample := Run(data.name, size, seed)): grid.run_key(data, sample, experiment)
            for data in data_sets
            for size in plan.sizes
            for seed in plan.seeds
        }
        missing = [sample for sample, key in keys.items() if key not in stored]
        log.info("Running %d of %d samples ...", len(missing), len(keys))
        stored |= {keys[sample]: found for sample, found in run_grid(data_sets, missing, experiment).items()}
        claim(spark, output)
        grid.save_runs(folder, stored)
        labels = {data.name: list(data.counts) for data in data_sets}
        written = report.write({sample: stored[key] for sample, key in keys.items()}, labels, plan.settings)
        grid.save_report(folder, written.page, written.tables)
    for conclusion in written.conclusions:
        console().print(conclusion)
    log.info("Wrote %s/%s", output.rstrip("/"), grid.PAGE)


def data_set_names(inputs: list[str]) -> list[str]:
    """Name each input after its file or folder: imdb/train.parquet is "imdb", and yelp.json.gz is "yelp"."""

    def name(path: str) -> str:
        stems = (part.partition(".")[0] for part in reversed(PurePosixPath(path).parts[-2:]))
        return next((stem for stem in stems if not _GENERIC_NAME.fullmatch(stem)), path)

    return unused_names(map(name, inputs))


def _read(
    spark: SparkSession, dumps: ExitStack, inputs: list[str], options: ReadOptions, sizes: list[int]
) -> list[DataSet]:
    data_sets = []
    for name, path in zip(data_set_names(inputs), inputs, strict=True):
        log.info("Reading %s ...", name)
        data_sets.append(DataSet.of(name, dumps.enter_context(open_dump(spark, [path], options)).reviews()))
        for size in sizes:
            check_size(data_sets[-1], size)
    return data_sets
