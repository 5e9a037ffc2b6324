import pytest

from stackspark.errors import SettingsError
from stackspark.settings import load_settings
from stackspark.settings.loading import parse_assignments, read_settings_file

FILE = 'seed = 7\n\n[text]\nlanguage = "german"  # für Bewertungen\n'


@pytest.mark.parametrize("preset", ["default", "classic", "paper"])
def test_presets_have_the_seven_learners(preset):
    assert list(load_settings(preset).base_learners) == ["knn", "rpart", "nb", "lda", "nnet", "svm", "ctree"]


def test_later_layers_win_and_leave_the_rest():
    changes = parse_assignments(["seed=3", "placement = tasks", "text.words.ngrams=[1,2]", "text.stem=False"])
    settings = load_settings("classic", {"seed": 2, "folds": 4}, changes)
    assert (settings.seed, settings.folds, settings.placement) == (3, 4, "tasks")
    assert (settings.text.words.ngrams, settings.text.stem, settings.text.stop_words) == (
        (1, 2),
        False,
        "drop",
    )


def test_learners_can_be_dropped_and_used_twice():
    settings = load_settings(
        "default", {"learners": {"knn": {"enabled": False}, "soft": {"kind": "svm", "cost": 0.1}}}
    )
    assert "knn" not in settings.base_learners
    assert (settings.learners["soft"].kind, settings.learners["soft"].cost) == ("svm", 0.1)


def test_saved_settings_load_as_they_were():
    settings = load_settings("classic", {"decision.class_weights": {"negative": 2}})
    assert load_settings("default", settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("sede=1", "unknown setting sede; did you mean seed"),
        ("stem=true", "did you mean text.stem"),
        ("learners.svm.costt=1", "unknown setting learners.svm.costt; did you mean learners.svm.cost"),
        ("learners.smv.cost=1", "unknown learner learners.smv"),
        ("placement=gpu", "bad setting placement = 'gpu'.*'auto'"),
        ("folds=1", "greater than or equal to 2"),
        ("seed.value=1", "bad setting seed"),
        ("text.words.ngrams=[3,1]", "shortest, longest"),
        ("learners.svm.kernel=rbf", "positions=false"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(SettingsError, match=message):
        load_settings("default", parse_assignments([assignment]))


def test_an_unknown_preset_lists_the_known_ones():
    with pytest.raises(SettingsError, match="classic, deep, default"):
        load_settings("../default")


@pytest.mark.parametrize(
    "data",
    [
        FILE.encode(),
        FILE.encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode(),
        FILE.replace("\n", "\r").encode(),
    ],
)
def test_a_settings_file_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "my.toml").write_bytes(data)
    assert read_settings_file(tmp_path / "my.toml") == {"seed": 7, "text": {"language": "german"}}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FILE.encode("utf-16"), "save it as UTF-8"),
        (FILE.encode("cp1252"), "save it as UTF-8"),
        ("a = “b”".encode(), "line 1"),
    ],
)
def test_a_settings_file_that_cannot_be_read_says_why(tmp_path, data, message):
    (tmp_path / "my.toml").write_bytes(data)
    with pytest.raises(SettingsError, match=message):
        read_settings_file(tmp_path / "my.toml")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"meta.learners.lean.skips": ["tree"]}, "names 'tree', which is no base learner"),
        ({"learners.svm.skips": ["knn"]}, "skips is for meta learners"),
        ({"deep.budget": 20}, "deep.budget = 20"),
        ({"deep.prompt": "It was"}, "deep.prompt"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(change, message):
    with pytest.raises(SettingsError, match=message):
        load_settings("default", change)
