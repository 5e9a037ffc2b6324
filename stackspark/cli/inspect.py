"""`stackspark inspect`."""

from stackspark.cli.accounting import print_accounting
from stackspark.cli.local_settings import Needs
from stackspark.cli.output import console, print_json
from stackspark.cli.session import spark_session
from stackspark.reviews.options import ReadOptions
lazy from stackspark.reviews.dump import open_dump


def run(inputs: list[str], options: ReadOptions, as_json: bool) -> None:
    with (
        spark_session(Needs(inputs, "inspecting", module="stackspark.reviews.dump")) as spark,
        open_dump(spark, inputs, options) as dump,
    ):
        accounting = dump.accounting(detailed=True)
    if as_json:
        print_json(accounting.to_dict())
    else:
        print_accounting(console(), accounting)
