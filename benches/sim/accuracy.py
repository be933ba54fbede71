"""Compares the simulator with the recorded H100 and H200. Run build.sh first.

accuracy.py PERFGATE [--all]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SECTORS = ("global_load_sectors", "global_store_sectors")
# It carries a cursor from launch to launch, and the simulator's launches are independent.
STATEFUL = "probe/chain-dram"

Json = dict[str, Any]


def perfgate(*words: str | Path) -> None:
    done = subprocess.run([sys.argv[1], *words], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1, 4):
        errors = [line for line in done.stdout.splitlines() if "not measured:" in line]
        sys.exit("\n".join([*errors, done.stderr]))


def rows(out: Path) -> dict[str, Json]:
    report = json.loads((out / "report.json").read_text())
    return {
        each["name"]: {**each["kernels"][0], "seconds": each["seconds"]}
        for each in report["workloads"]
    }


def simulate(device: str, work: Path) -> dict[str, Json]:
    manifest, out = HERE / "perfgate.toml", work / device
    perfgate(
        "run",
        "--manifest",
        manifest,
        "--profile",
        device,
        "--baseline",
        work / "none",
        "--out",
        out,
    )
    return rows(out)


def judge_pair(name: str, measurements: Json, work: Path) -> Json:
    """The verdict on a kernel with a planted mistake, against the same kernel without."""
    for side, workload in (("base", name.removesuffix("-bad")), ("head", name)):
        chosen = [
            {**each, "workload": name}
            for each in measurements["workloads"]
            if each["workload"] == workload
        ]
        (work / f"{side}.json").write_text(json.dumps({**measurements, "workloads": chosen}))
    perfgate(
        "compare",
        "--base",
        work / "base.json",
        "--head",
        work / "head.json",
        "--out",
        work / "pair",
    )
    return next(iter(rows(work / "pair").values()))


def show(device: str, found: dict[str, Json], real: dict[str, Json]) -> None:
    for group in dict.fromkeys(name.split("/")[0] for name in real):
        names = [name for name in real if name.startswith(f"{group}/") and name != STATEFUL]
        ratios = [
            found[name]["metrics"]["duration_ns"]["head"] / real[name]["duration_ns"]
            for name in names
        ]
        errors = sorted(abs(ratio - 1) for ratio in ratios)
        close = [
            abs(found[name]["metrics"][key]["head"] - real[name][key]) <= 0.02 * real[name][key]
            for name in names
            for key in SECTORS
            if key in real[name]
        ]
        print(
            f"{device} {group:9}{len(names):3} launches:"
            f" median error {statistics.median(errors):5.1%},"
            f" 90th percentile {errors[int(0.9 * len(errors))]:5.1%},"
            f" ratios {min(ratios):.2f} to {max(ratios):.2f},"
            f" {statistics.mean(found[name]['seconds'] for name in names):.2f} s each"
            + (f", sectors within 2%: {sum(close)} of {len(close)}" if close else "")
        )
        for name, ratio in zip(names, ratios, strict=True) if "--all" in sys.argv else ():
            print(f"    {name:40}{ratio:5.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for device in ("h100", "h200"):
            show(
                device,
                simulate(device, work),
                json.loads((HERE / f"{device}.json").read_text())["workloads"],
            )
        measurements = json.loads((work / "h100/measurement.json").read_text())
        planted = json.loads((HERE / "causes.json").read_text())
        caught = named = 0
        for name, cause in planted.items():
            row = judge_pair(name, measurements, work)
            first = next((each["code"] for each in row["causes"]), "no cause")
            caught += row["verdict"] == "regressed"
            named += row["verdict"] == "regressed" and first == cause
            if row["verdict"] != "regressed" or first != cause:
                found = f"{row['verdict']} by {row['change']:+.0%}, {first}"
                print(f"    {name}: {cause} was planted; {found}")
        print(
            f"Of {len(planted)} planted mistakes, {caught} regressed, {named} with that cause first"
        )


if __name__ == "__main__":
    main()
