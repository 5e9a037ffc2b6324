import doctest
import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import stackspark
from stackspark.cli.app import app
from stackspark.errors import InputError, ModelError, OutputError, SettingsError
from stackspark.evaluation.summary.changes import DUMP_LEVEL, discovery_threshold, find_split
from tests.corpus import make_reviews
from tests.explain.stacks import LEARNERS, only
from tests.summary.conftest import HOSTILE, PLANTED, START, TOPICS

pytestmark = pytest.mark.slow


def without_mentions(model):
    older = model.copy()
    older.fitted = replace(model.fitted, mention_model=None)
    return older


def test_a_decline_in_one_of_200_products_is_found_with_its_start_and_its_cause(summary):
    assert (summary.worsening, summary.improving) == ([PLANTED], [])
    [change] = json.loads(json.dumps(summary.to_dict()))["changes"]
    assert (change["since"], change["name"], change["topics"][0]) == (
        str(START.date()),
        HOSTILE,
        "<i>lid</i>",
    )
    assert change["share_before"] < 0.25 and 0.6 < change["share_after"] < 0.9


def test_with_dates_shuffled_at_most_one_run_in_ten_reports_a_change(summary):
    tables, draw = summary._tables, np.random.default_rng(0)
    rows = tables.scored.where("counts_in_group and month is not null and group is not null")
    group, month, bins = (
        np.unique(values, return_inverse=True)
        for values in zip(*rows.select("group", "month", "bin").collect(), strict=True)
    )
    is_negative = tables.estimator.bins_suggesting(tables.question.negative)[bins[0][bins[1]]]

    def reports_a_change(months):
        counts = np.zeros((len(group[0]), len(month[0]), 2), np.int64)
        np.add.at(counts, (group[1], months), np.c_[np.ones_like(months), is_negative])
        p_values = Counter(find_split(*series[series[:, 0] > 0].T).p_value for series in counts)
        return discovery_threshold(p_values) > 0 or find_split(*counts.sum(axis=0).T).p_value <= DUMP_LEVEL

    assert reports_a_change(month[1])
    assert sum(reports_a_change(draw.permutation(month[1])) for _ in range(30)) <= 3


def test_every_row_is_accounted_for_and_copies_count_once(summary, dump):
    found = summary.to_dict()
    counts = [found[name] for name in ("reviews", "copies", "no_text", "no_date", "no_group", "groups")]
    assert counts == [len(dump) + 5, 80, 1, 2, 3, 200]
    assert found["negative"]["low"] < (dump.label == "negative").mean() < found["negative"]["high"]
    assert found["negative"] == found["shares"]["negative"]


def test_the_page_keeps_names_and_reviews_as_text_and_names_no_learner(summary):
    page = summary.page
    assert "1 product is getting worse" in page and "Jul 2023" in page
    assert "&lt;img src=x" in page and "&lt;i&gt;lid" in page and "awful &lt;-- and" in page
    assert not any(tag in page for tag in ("<img", "<script", "<i>lid", "://"))
    assert not {*LEARNERS, "logistic"} & set(page.lower().split())


def test_bad_arguments_are_refused_before_any_scoring(model, dump):
    few = dump.head(20)
    for error, message, arguments in [
        (SettingsError, "month, quarter or year", {"every": "week"}),
        (SettingsError, "cannot read the topics file", {"topics": "absent.toml"}),
        (InputError, "set `by` to one of", {"by": "shop"}),
        (InputError, "set `text` to one of", {"text": "body"}),
    ]:
        with pytest.raises(error, match=message):
            stackspark.summarise(few, model, **arguments)
    with pytest.raises(InputError, match="holds no date"):
        stackspark.summarise(few.assign(date=0), model, time="date")
    with pytest.raises(ModelError, match="cannot judge mentions"):
        stackspark.summarise(few, without_mentions(model), topics=TOPICS)
    with pytest.raises(ModelError, match="give a SentimentStackModel or its folder"):
        stackspark.summarise(few, model.fitted)


def test_the_tables_add_up(summary, model, dump):
    tables, reviews = summary.tables, summary.to_dict()["reviews"]
    assert {
        table.reviews.sum() for name, table in tables.items() if "period" in name or name == "groups"
    } == {reviews}
    assert tables["periods"].period.isna().sum() == tables["groups"]["group"].isna().sum() == 1
    assert tables["groups"].set_index("group").reviews["kettle 3"] == 30
    assert tables["changes"][["group", "direction", "since"]].to_numpy().tolist() == [
        [PLANTED, "worsening", START.date()]
    ]
    topics = tables["topics"].set_index("topic")
    assert list(topics.index) == summary.topics and topics.words.map(list).to_dict() == TOPICS
    complaints = tables["complaints"].topic.value_counts().to_dict()
    assert (
        topics.complaints.to_dict()
        == complaints
        == tables["group_topics"].groupby("topic").complaints.sum().to_dict()
    )
    mentions = model.fitted.mentions(dump.text, TOPICS)
    about_lid = [{(each.label, each.clear) for each in found if "lid" in each.topic} for found in mentions]
    assert complaints["<i>lid</i>"] == sum(("negative", True) in opinions for opinions in about_lid)


def test_the_command_writes_a_folder_and_replaces_only_its_own(model, dump, tmp_path):
    def command(*options):
        arguments = ["summarise", tmp_path / "dump.csv", "--model", tmp_path / "model", "--output", output]
        return CliRunner().invoke(app, list(map(str, [*arguments, *options])), catch_exceptions=False).stdout

    output = tmp_path / "summary"
    model.save(str(tmp_path / "model"))
    few = dump[dump["product"].str.len() == len(PLANTED)]
    # Here `name` is the reviewer's, and must not be taken for the product's.
    few = few.assign(
        name=[f"Reviewer {at}" for at in range(len(few))], date=few.date.dt.strftime("%B %d, %Y")
    )
    few.drop(columns="label").to_csv(tmp_path / "dump.csv", index=False)
    found = json.loads(command("--by", "product", "--time", "date", "--every", "quarter", "--json"))
    assert (found["worsening"], found["page"]) == ([PLANTED], str(output / "summary.html"))
    page = (output / "summary.html").read_text()
    assert "Q3 2023" in page and "Reviewer" not in page
    assert len(pd.read_parquet(output / "periods.parquet")) == 8

    with pytest.raises(OutputError, match="holds a summary already"):
        command()
    assert f"{len(few)} reviews: negative" in command("--overwrite")
    assert pd.read_parquet(output / "changes.parquet").empty
    (output / "summary.html").write_text("<p>Mine</p>")
    with pytest.raises(OutputError, match=r"other files, such as summary\.html"):
        command("--overwrite")


def test_five_classes_and_numbered_groups_on_spark(spark, dump):
    reviews = make_reviews(900, ("negative", "neutral", "positive"))
    stars = reviews.label.map({"negative": 1, "neutral": 3, "positive": 4})
    stars += (stars != 3) * (reviews.index % 2)
    model = stackspark.SentimentStack(preset="fast", settings=only("svm")).fit(reviews.assign(label=stars))
    few = dump.assign(shop=dump["product"].str[7:].astype(int)).query("shop < 10")
    # Time runs backwards here, so the planted product improves.
    frame = spark.createDataFrame(few.assign(date=START + (START - few.date))[["text", "shop", "date"]])
    with stackspark.summarise(frame, model, by="shop", time="date") as summary:
        assert (summary.worsening, summary.improving) == ([], [7])
        assert "1 or 2" in summary.page
        groups = summary.tables["groups"].toPandas()
    assert groups.negative_share.to_numpy() == pytest.approx((groups.share_1 + groups.share_2).to_numpy())
    assert groups.filter(regex="^share_").sum(axis=1).to_numpy() == pytest.approx(1)


def test_it_says_what_it_cannot_do(spark):
    foreign = pd.DataFrame(
        {"text": [f"Das Gerät ging nach {days} Tagen kaputt" for days in range(3)], "day": START}
    )
    reviews = make_reviews(200).replace({"negative": "billing", "positive": "delivery"})
    model = stackspark.SentimentStack(preset="fast", settings=only("svm")).fit(reviews)
    with stackspark.summarise(foreign, without_mentions(model), time="day") as summary:
        assert (summary.topics, summary.to_dict()["negative"]) == ([], None)
        for phrase in ("unlike the model", "cannot judge mentions", "no known order"):
            assert phrase in summary.page and any(phrase in warning for warning in summary.warnings)
    with pytest.raises(InputError, match="no row has a review"):
        stackspark.summarise(pd.DataFrame({"text": ["", " "]}), model)


def test_the_example_in_the_docstring_runs(model, dump):
    [example] = doctest.DocTestFinder().find(stackspark.summarise, globs={"model": model, "reviews": dump})
    assert doctest.DocTestRunner().run(example) == (0, 3)
