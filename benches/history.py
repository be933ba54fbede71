"""Time and memory of `perfgate trend` on a long history.

    python3 benches/history.py target/release/perfgate [KERNELS NIGHTS [FOLDER]]

Each kernel has 0.5% noise and a spike in one night of fifty. One in twenty steps, and one in fifty
drifts. FOLDER keeps the history and the dashboard.
"""

import datetime
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

MAX_SECONDS, MAX_MB = 5, 300


def level(rng: random.Random, nights: int) -> Callable[[int], float]:
    base, start, kind = 10 ** rng.uniform(4, 6.5), rng.randrange(10, nights - 3), rng.random()
    step = rng.choice([-0.1, 0.05, 0.2]) if kind < 0.05 else 0.0
    drift = 0.08 / (nights - start) if kind > 0.98 else 0.0
    return lambda night: base * (1 + step * (night >= start) + drift * max(0, night - start))


def noise(rng: random.Random) -> float:
    return math.exp(rng.gauss(0, 0.005) + 0.3 * (rng.random() < 0.02))


def row(index: int, kernels: int, duration_ns: float) -> dict[str, object]:
    work = {"duration_ns": round(duration_ns, 1), "launches": 30}
    resources = {"block_threads": 256, "grid_blocks": 4096, "registers": 32}
    return {
        "name": f"kernel_{index}<float, 128>",
        "identity": f"model::kernel_{index}<float, 128>(float const*, float*, int)",
        "work": {**work, "config": 1234567890},
        "loop": {"id": 0, "rounds": 30, "share": 1 / kernels},
        "follows": [(index - 1) % kernels],
        "whole_run": {**work, "usual": 30, "config": 1234567890},
        "metrics": {**work, **resources, "dynamic_shared_bytes": 0, "static_shared_bytes": 4224},
    }


def write_history(folder: Path, kernels: int, nights: int) -> None:
    """In the stored format, since a thousand calls of `--add` would each read the whole history."""
    rng = random.Random(1)
    levels = [level(rng, nights) for _ in range(kernels)]
    for night in range(nights):
        day = datetime.date(2024, 1, 1) + datetime.timedelta(days=night + 4 * (night > nights // 3))
        about = {
            "id": "0",
            "workload": "model",
            "target": {"backend": "cuda", "device": "NVIDIA H100 80GB HBM3"},
            "commit": f"{rng.getrandbits(160):040x}",
            "measured_at": f"{day}T02:00:00Z",
            "cards": [f"card-{rng.randrange(3)}"],
            "tools": {"driver": "570" if night < nights // 2 else "580"},
        }
        times = [usual(night) * noise(rng) for usual in levels]
        entries = [row(index, kernels, duration_ns) for index, duration_ns in enumerate(times)]
        file = folder / f"{day:%Y/%m/%d}-020000-model-0.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        facts = {"runs": 5, "division": {"basis": "loops", "loops": 1}}
        file.write_text(json.dumps({"format": 2, "night": about, **facts, "kernels": entries}))


def main() -> int:
    kernels, nights = map(int, sys.argv[2:4] or ["1000", "1000"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[4] if len(sys.argv) > 4 else scratch)
        write_history(folder / "perf-reports/production", kernels, nights)
        began = time.monotonic()
        child = subprocess.Popen(
            [sys.argv[1], "-C", str(folder), "trend"], stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, megabytes = time.monotonic() - began, usage.ru_maxrss / 1000
        series = json.loads((folder / "perf-reports/trend/trend.json").read_text())["series"]
    steps = sum(len(own["change_points"]) for own in series)
    drifts = sum(bool(own["drift"]) for own in series)
    print(f"{len(series)} kernels over {nights} nights: {seconds:.1f} s, {megabytes:.0f} MB")
    print(f"found {steps} steps and {drifts} drifts")
    return int(os.waitstatus_to_exitcode(status) > 1 or seconds > MAX_SECONDS or megabytes > MAX_MB)


if __name__ == "__main__":
    sys.exit(main())
