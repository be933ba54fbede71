"""Measures how often `perfgate compare` fails unchanged jobs and catches slowed ones.

Usage: python3 benches/rates.py target/release/perfgate [TRIALS]

The noise is real: benches/runs holds whole-process runs traced on three H100s.
A slowdown is planted by scaling recorded durations.
"""

import csv
import gzip
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import fmean

RUNS_A_SIDE = 5
# Below this, 3% is less than five ticks of the device's timer.
SHORTEST_SLOWED_NS = 5000


@dataclass(frozen=True)
class Launch:
    kernel: str
    duration_ns: float
    grid: str
    block: str


Run = list[Launch]


@dataclass(frozen=True)
class Recording:
    workload: str
    state: str
    card: str
    runs: list[Run]


@dataclass(frozen=True)
class Scenario:
    title: str
    head_on: str  # "same", "other" or "busy"
    slowdown: float = 0.0
    every_kernel: bool = False


SCENARIOS = [
    Scenario("Unchanged, same card", "same"),
    Scenario("Unchanged, another card", "other"),
    Scenario("Unchanged, busy card", "busy"),
    Scenario("One kernel +3%, same card", "same", 0.03),
    Scenario("One kernel +5%, another card", "other", 0.05),
    Scenario("One kernel +10%, another card", "other", 0.10),
    Scenario("Every kernel +8%, another card", "other", 0.08, every_kernel=True),
]


def read_recording(path: Path) -> Recording:
    workload, state, card = path.name.replace("-", ".").split(".")[:3]
    with gzip.open(path, "rt") as file:
        runs = [
            [Launch(r["kernel"], float(r["duration_ns"]), r["grid"], r["block"]) for r in rows]
            for _, rows in groupby(csv.DictReader(file), key=lambda row: row["run"])
        ]
    return Recording(workload, state, card, runs)


def consecutive(recording: Recording, count: int, dice: random.Random) -> list[Run]:
    first = dice.randint(0, len(recording.runs) - count)
    return recording.runs[first : first + count]


def write_side(path: Path, runs: list[Run], card: str) -> None:
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["run", "kernel", "duration_ns", "grid", "block", "device_uuid"])
        for number, run in enumerate(runs):
            table.writerows(
                [number, x.kernel, round(x.duration_ns), x.grid, x.block, card] for x in run
            )


def choose_victim(run: Run, dice: random.Random) -> str:
    times: dict[str, list[float]] = {}
    for launch in run:
        times.setdefault(launch.kernel, []).append(launch.duration_ns)
    return dice.choice(
        [name for name, ns in times.items() if len(ns) >= 10 and fmean(ns) >= SHORTEST_SLOWED_NS]
    )


def trial(binary: Path, recordings: list[Recording], scenario: Scenario, seed: int) -> str:
    """One comparison's outcome. A regression that misses the slowed kernel is no catch."""
    dice = random.Random(f"{scenario.title} {seed}")
    quiet = [r for r in recordings if r.state == "good"]
    busy = [r for r in recordings if r.state == "busy"]
    head = base = dice.choice(busy if scenario.head_on == "busy" else quiet)
    if scenario.head_on == "same":
        runs = consecutive(head, 2 * RUNS_A_SIDE, dice)
        base_runs, head_runs = dice.sample([runs[:RUNS_A_SIDE], runs[RUNS_A_SIDE:]], 2)
    else:
        base = dice.choice([r for r in quiet if r.workload == head.workload and r is not head])
        base_runs, head_runs = (consecutive(r, RUNS_A_SIDE, dice) for r in (base, head))

    victim = choose_victim(head_runs[0], dice)
    head_runs = [
        [
            replace(x, duration_ns=x.duration_ns * (1 + scenario.slowdown))
            if scenario.every_kernel or x.kernel == victim
            else x
            for x in run
        ]
        for run in head_runs
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_side(folder / "base.csv", base_runs, base.card)
        write_side(folder / "head.csv", head_runs, head.card)
        arguments = ["compare", "--base", "base.csv", "--head", "head.csv", "--out", "."]
        subprocess.run([str(binary), *arguments], cwd=folder, env={}, stdout=subprocess.DEVNULL)
        report = json.loads((folder / "report.json").read_text())
    kernels = report["workloads"][0]["kernels"]
    named = any(k["symbol"] == victim and k["verdict"] == "regressed" for k in kernels)
    if report["verdict"] == "regression" and scenario.slowdown and not named:
        return "inconclusive"
    return str(report["verdict"])


def main() -> None:
    binary = Path(sys.argv[1]).resolve()
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 500
    files = sorted((Path(__file__).parent / "runs").glob("*.csv.gz"))
    recordings = [read_recording(path) for path in files]
    print("| Scenario | Regression | Inconclusive | Pass |\n| --- | --: | --: | --: |")
    with ThreadPoolExecutor(2) as pool:
        for scenario in SCENARIOS:
            seen = Counter(pool.map(partial(trial, binary, recordings, scenario), range(count)))
            rates = [f"{seen[word] / count:.1%}" for word in ("regression", "inconclusive", "pass")]
            print(f"| {scenario.title} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
