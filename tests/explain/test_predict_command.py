import io
import json
import re
from contextlib import redirect_stdout

import pytest
from typer.testing import CliRunner

from stackspark.cli import predict
from stackspark.cli.app import app
from stackspark.serving.pyfunc import save_for_serving
from tests.corpus import make_reviews
from tests.explain.stacks import only, train_here


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_for_serving(train_here(make_reviews(), only("svm", "nb")), tmp_path_factory.mktemp("model"))


def test_a_pipe_gets_one_json_object_a_line(folder):
    result = CliRunner().invoke(app, ["predict", "--model", folder, "--explain"], "Oh, AWFUL\n\nSuperb")
    first, blank, last = map(json.loads, result.stdout.splitlines())
    assert [line["prediction"] for line in (first, blank, last)] == ["negative", None, "positive"]
    assert first["phrases"][0].items() >= {"text": "AWFUL", "start": 4, "end": 9}.items()
    assert set(first["learners"]) == {"svm", "nb"}


def test_a_terminal_gets_our_colours_and_none_of_the_reviews_own(folder, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    with redirect_stdout(Terminal()) as terminal:
        predict.run(["\x1b]0;title\x07 [red]so[/red], awful"], folder, True, False)
    assert "\x1b[1;36mawful\x1b[0m" in terminal.getvalue()
    plain = re.sub(r"\x1b\[[\d;]+m", "", terminal.getvalue())
    assert plain.startswith("negative (") and " ]0;title  [red]so[/red], awful" in plain
    assert "\x1b" not in plain and "\x07" not in plain
