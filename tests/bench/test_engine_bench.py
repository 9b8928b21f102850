"""The engine benchmark, on lsmfs alone and at a size where no time means anything."""

import csv
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def bench(tmp_path, *arguments):
    return subprocess.run(
        [sys.executable, "-m", "bench.engine", "--programs", os.environ["BENCH_PROGRAMS"],
         "--systems", "lsmfs", "--keys", "2000", "--milliseconds", "5", "--directory", tmp_path,
         "--html", tmp_path / "report.html", *arguments],
        cwd=ROOT, capture_output=True, text=True, check=False)


def test_each_kind_of_workload_reaches_the_csv_and_the_report(tmp_path):
    names = ["fillrandom", "batchsync-64", "readmiss", "multiget-cold", "tombstones-next-128",
             "tombstones-alternating", "W5-4", "logtrim", "durability-write", "checkpoint",
             "real-miss", "real-mix", "real-overwrite"]
    done = bench(tmp_path, "--runs", "1", "--workloads", ",".join(names),
                 "--csv", tmp_path / "figures.csv")
    assert done.returncode == 0, done.stderr

    header, *rows = csv.reader((tmp_path / "figures.csv").read_text().splitlines())
    assert header == ["suite", "workload", "system", "metric", "median", "min", "max", "unit"]
    assert {row[1] for row in rows} == set(names)
    medians = {(row[1], row[3]): float(row[4]) for row in rows}
    assert medians["fillrandom", "rate"] > 0
    assert medians["fillrandom", "space-amplification"] > 0.85
    assert medians["durability-write", "lost"] == 0

    report = (tmp_path / "report.html").read_text()
    assert all(f"<h3>{name}</h3>" in report for name in names)
    assert report.count("<svg") == len(names)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["figures.csv", "report.html"]


def test_an_unknown_workload_is_refused_by_name(tmp_path):
    done = bench(tmp_path, "--workloads", "readhit,readhat")
    assert done.returncode == 2
    assert "'readhat'" in done.stderr
