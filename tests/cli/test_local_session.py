import subprocess
import sys

import pytest

from stackspark.cli import class_archive


def test_the_class_archive_is_used_if_it_exists_and_no_agent_is(tmp_path, monkeypatch):
    monkeypatch.setattr(class_archive, "_FOLDER", tmp_path)
    assert class_archive.archive_options("17") == []
    class_archive._archive("17").touch()
    assert str(tmp_path) in class_archive.archive_options("17")[0]
    assert class_archive.archive_options("21") == []
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-javaagent:profiler.jar")
    assert class_archive.archive_options("17") == []


@pytest.mark.slow
def test_an_error_while_the_workers_are_starting_is_still_one_line(tmp_path):
    command = [
        sys.executable,
        "-m",
        "stackspark",
        "train",
        tmp_path / "absent.csv",
        "--model",
        tmp_path / "model",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert [line.partition(" ")[0] for line in done.stderr.splitlines()] == ["Checking", "error:"]
