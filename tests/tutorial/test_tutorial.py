import json

import pytest

from tests.serving.processes import code_blocks, free_port, offline_environment, process_group


@pytest.mark.slow
def test_the_tutorial_runs_from_a_csv_to_a_served_explained_model(tmp_path):
    script = "".join(code_blocks("tutorial.md")).replace("5001", str(free_port()))
    with offline_environment() as environment, (tmp_path / "output").open("w") as output:
        environment.pop("PYSPARK_GATEWAY_PORT", None)
        with process_group(
            ["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment, stdout=output
        ) as shell:
            assert shell.wait(600) == 0
    lines = (tmp_path / "output").read_text().splitlines()
    (explained,) = [json.loads(line) for line in lines if line.startswith('{"text"')]
    (served,) = json.loads(lines[-1])["predictions"]
    assert explained["prediction"] == served["prediction"] == "negative"
    assert "forest" in explained["learners"]
    assert served["confidence"] == pytest.approx(explained["confidence"])
    against, *_, in_favour = sorted(served["explanation"]["phrases"], key=lambda it: it["weight"])
    assert "quiet" in against["text"] and "flimsy" in in_favour["text"]
    assert "forest" in (tmp_path / "model/generation-1/report.html").read_text()
    assert [*tmp_path.glob("mlruns/**/report.html")]
