"""A first `capplan summary` of a trace, as a whole process, against `json.load`. Then zooms on its timeline.

    python -m benchmarks.profile_read TRACE

With --larger, a second trace shows how time and memory grow. `json.load` is not run on that one. Needs Linux or macOS.
A run on a small trace comes first, so that capplan has its bytecode and its database, as it does once installed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from core.units import figure

LOAD = "import json, sys; json.load(open(sys.argv[1]))"
SMALL = '{"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7, "ts": 1, "dur": 5}]}'
ROUNDS = 15
"""Each times both, one after the other, since a shared machine's speed drifts. Medians are reported."""
ZOOMS, PLACES = (1, 0.1, 1e-3, 1e-5), (0.18, 0.35, 0.52, 0.69, 0.86)
"""How much of the capture is shown, and after how much of its work."""


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float

    def against(self, peer: "Cost", name: str) -> str:
        wall, cpu = self.wall_seconds / peer.wall_seconds, self.cpu_seconds / peer.cpu_seconds
        return f"{self}; {wall:.2f} x {name} ({cpu:.2f} x in CPU)"

    def __str__(self) -> str:
        return f"{self.wall_seconds:.1f} s, {self.cpu_seconds:.1f} s of CPU, {self.peak_mb:,.0f} MB"


def cost(*words: str | Path, data: str = "") -> Cost:
    start = time.perf_counter()
    environment = os.environ | ({"CAPPLAN_DATA_DIR": data} if data else {})
    with subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL, env=environment) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, used.ru_utime + used.ru_stime, peak_bytes / 1e6)


def summary(trace: Path) -> Cost:
    return cost("-m", "capplan", "summary", trace, "--json")


def zooms(trace: Path) -> Iterator[str]:
    """All that the page's server does for a zoom: the queries, and the chart that it sends."""
    from capplan import job_timeline
    from capplan.kinds.timeline import charts
    from capplan.profiles import open_profile

    profile = open_profile(trace)
    whole = job_timeline(profile)
    span_us, busy = whole["span_us"], [bar["start_us"] for bar in whole["bars"] if bar["category"] != "step"]
    for share in ZOOMS:
        walls, cpus = [], []
        for place in PLACES:
            start_us = min(sorted(busy)[int(place * len(busy))], (1 - share) * span_us)
            began, used = time.perf_counter(), time.process_time()
            result = job_timeline(profile, start_us=start_us, end_us=start_us + share * span_us)
            charts.timeline(result).to_dict()
            walls.append(time.perf_counter() - began)
            cpus.append(time.process_time() - used)
        shown = figure(share * span_us, "us")
        yield f"Zoom to {shown}: {median(walls):.2f} s, {median(cpus):.2f} s of CPU (median of {len(PLACES)})"


def report(trace: Path, larger: Path | None, folder: Path) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(folder / "bytecode")
    (folder / "small.json").write_text(SMALL, encoding="utf-8")
    rounds = []
    for number in range(ROUNDS):
        os.environ["CAPPLAN_DATA_DIR"] = str(folder / f"data{number}")
        summary(folder / "small.json")
        rounds.append((cost("-c", LOAD, trace), summary(trace), summary(trace)))
    peer, first, second = (Cost(*map(median, zip(*each, strict=True))) for each in zip(*rounds, strict=True))
    ratios = sorted(own.wall_seconds / other.wall_seconds for other, own, _ in rounds)
    print(f"json.load of {trace.stat().st_size / 1e6:,.0f} MB: {peer}")
    print(f"First summary: {first.against(peer, 'json.load')}")
    most_mb = max(own.peak_mb for _, own, _ in rounds)
    print(f"  in {ROUNDS} rounds, {ratios[0]:.2f} to {ratios[-1]:.2f} x, and at most {most_mb:,.0f} MB")
    print(f"Second summary: {second}")
    if larger:
        times = larger.stat().st_size / trace.stat().st_size
        print(f"At {times:.1f} x the size: {summary(larger).against(first, 'the first')}")
    print(*zooms(trace), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--larger", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(arguments.trace, arguments.larger, Path(folder))


if __name__ == "__main__":
    main()
