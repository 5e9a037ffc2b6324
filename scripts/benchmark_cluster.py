"""Time and peak memory on the loopback cluster: train on each dump, then score the last one.

    python scripts/benchmark_cluster.py ARCHIVE DUMP... WORK_DIR

ARCHIVE is from scripts/pack.sh, and the dumps are real reviews, such as a corpus and a tenth of it.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
SAMPLE_SECONDS = 2


def gigabytes(pid: int) -> float:
    """Of a process and all below it, with shared pages split between their sharers."""
    total = 0
    with suppress(psutil.Error):
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total / 2**30


def submit(title: str, archive: str, work: Path, workers: int, job: str, *arguments: str) -> None:
    """On a fresh cluster, so that no run profits from the one before."""
    cluster, bin_folder = ROOT / "scripts" / "cluster.sh", Path(sys.executable).parent
    master = subprocess.check_output([cluster, "start", work / "cluster", str(workers)], text=True).strip()
    command = [bin_folder / "spark-submit", "--master", master, "--archives", f"{archive}#environment"]
    command += ["--properties-file", ROOT / "conf" / "spark" / "standalone.conf", ROOT / "jobs" / f"{job}.py"]
    environment = os.environ | {"PATH": f"{bin_folder}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}
    worker_pids = [int(file.read_text()) for file in (work / "cluster").glob("worker*.pid")]
    started, driver_peak, worker_peak = time.perf_counter(), 0.0, 0.0
    try:
        with (work / f"{title}.log").open("w") as log:
            driver = subprocess.Popen([*command, *arguments], stdout=log, stderr=log, env=environment)
            while driver.poll() is None:
                driver_peak = max(driver_peak, gigabytes(driver.pid))
                worker_peak = max(worker_peak, *map(gigabytes, worker_pids))
                with suppress(subprocess.TimeoutExpired):
                    driver.wait(SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
    finally:
        subprocess.run([cluster, "stop", work / "cluster"], check=True)
    if driver.returncode:
        sys.exit(f"{title} failed; see {log.name}")
    print(f"| {title} | {workers} | {seconds:.0f} | {driver_peak:.2f} | {worker_peak:.2f} |", flush=True)


def scoring_seconds(output: Path) -> float:
    """From when Spark made the output's folder until it marked it complete."""
    made = float(subprocess.check_output(["stat", "--format", "%.3W", output], text=True))
    return (output / "_SUCCESS").stat().st_mtime - made


def main(archive: str, dumps: list[str], work_dir: str) -> None:
    work = Path(work_dir).absolute()
    model = ["--model", str(work / "model"), "--overwrite"]
    print("| job | workers | seconds | driver GB | largest worker GB |\n|---|---|---|---|---|", flush=True)
    for dump in dumps:
        submit(f"train on {Path(dump).stem}", archive, work, 2, "train", dump, *model)
    for workers in (2, 1):
        scores = work / f"scores-{workers}"
        submit("score", archive, work, workers, "score", dumps[-1], *model, "--output", str(scores))
        print(f"| of which scoring | {workers} | {scoring_seconds(scores):.0f} | | |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:-1], sys.argv[-1])
