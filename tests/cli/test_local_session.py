import subprocess
import sys

import pytest

from stackspark.cli.environment import check_driver, class_archive, class_archive_options
from stackspark.cli.libraries import library_settings
from stackspark.cli.local_settings import available_resources
from stackspark.errors import SetupError


def test_the_class_archive_is_used_if_it_exists_and_no_agent_is(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert class_archive_options("17") == []
    class_archive("17").parent.mkdir(parents=True)
    class_archive("17").touch()
    assert str(tmp_path) in class_archive_options("17")[0]
    assert class_archive_options("21") == []
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-javaagent:profiler.jar")
    assert class_archive_options("17") == []


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        (
            "0::/pod/job",
            {"pod/memory.max": 2**30, "pod/job/memory.max": "max", "pod/job/cpu.max": "50000 100000"},
        ),
        (
            "2:memory:/docker/1\n1:cpu,cpuacct:/docker/1",
            {
                "memory/memory.limit_in_bytes": 2**30,
                "cpu,cpuacct/cpu.cfs_quota_us": 100_000,
                "cpu,cpuacct/cpu.cfs_period_us": 100_000,
            },
        ),
    ],
)
def test_a_containers_limits_size_the_session(tmp_path, membership, limits):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert available_resources(tmp_path) == (1, 1)


def test_a_package_below_its_bound_is_named(tmp_path, monkeypatch):
    assert check_driver()["typer"]
    (tmp_path / "typer-0.9.dist-info").mkdir()
    (tmp_path / "typer-0.9.dist-info/METADATA").write_text("Name: typer\nVersion: 0.9\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SetupError, match=r"the driver has typer 0\.9 \(we need >=0\.37\.1\)"):
        check_driver()


def test_local_jars_are_used_and_a_folder_without_any_is_refused(tmp_path, monkeypatch):
    assert library_settings([str(tmp_path)], "parquet", spark_nlp=False) == {}
    monkeypatch.setenv("STACKSPARK_JARS", str(tmp_path))
    with pytest.raises(SetupError, match="there is no jar in"):
        library_settings([], "", spark_nlp=False)
    (tmp_path / "a.jar").touch()
    assert library_settings([], "", spark_nlp=False) == {"spark.jars": (tmp_path / "a.jar").as_uri()}


def test_java_can_start_before_the_numerical_libraries_are_imported():
    script = (
        "import sys, stackspark.cli.app; assert 'pyspark' not in sys.modules;"
        "import stackspark.cli.session, stackspark.settings.loading; assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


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
    assert [line.partition(" ")[0] for line in done.stderr.splitlines()] == ["Starting", "Checking", "error:"]
