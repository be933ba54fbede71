"""Measures the launches in perfgate.toml on a real GPU. Run build.sh first.

Usage: python3 measure.py OUTPUT.json [--counters]

Durations need PyTorch, whose profiler traces kernels with CUPTI. Counters need ncu.
"""

import argparse
import csv
import ctypes
import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

HERE = Path(__file__).resolve().parent
WARMUP_LAUNCHES = 3
TIMED_LAUNCHES = 21
MAX_DYNAMIC_SHARED_ATTRIBUTE = 8
SCALARS = {
    "i32": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "f32": ctypes.c_float,
    "f64": ctypes.c_double,
}
COUNTERS = {
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "local_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "local_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    "warp_instructions": "smsp__inst_executed.sum",
}
DRAM_COUNTERS = ["dram__bytes_read.sum", "dram__bytes_write.sum"]

Table = dict[str, Any]


@cache
def workloads() -> dict[str, Table]:
    manifest = tomllib.loads((HERE / "perfgate.toml").read_text())
    return {workload["name"]: workload["sim"] for workload in manifest["workload"]}


@cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def cuda(name: str, *args: object) -> None:
    if status := getattr(driver(), name)(*args):
        raise RuntimeError(f"{name} failed with CUDA error {status}")


def open_device() -> None:
    context = c_void_p()
    cuda("cuInit", 0)
    cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
    cuda("cuCtxSetCurrent", context)


@cache
def load_module(source: str) -> tuple[c_void_p, list[str]]:
    ptx = (HERE / source).read_text()
    module = c_void_p()
    cuda("cuModuleLoadData", byref(module), ptx.encode())
    return module, re.findall(r"\.entry\s+(\w+)", ptx)


def find_kernel(source: str, name: str) -> c_void_p:
    module, symbols = load_module(source)
    [symbol] = [s for s in symbols if s == name or s.startswith(f"_Z{len(name)}{name}")]
    kernel = c_void_p()
    cuda("cuModuleGetFunction", byref(kernel), module, symbol.encode())
    return kernel


def launcher(kernel: c_void_p, launch: Table, values: list[Any]) -> Callable[[], None]:
    shared = launch.get("dynamic_shared_bytes", 0)
    if shared > 48 * 1024:
        cuda("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_ATTRIBUTE, shared)

    def run() -> None:
        params = (c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = [*launch["grid"], *launch["block"]]
        cuda("cuLaunchKernel", kernel, *shape, shared, None, params, None)

    return run


def make_argument(arg: Table, position: int, cleanup: ExitStack) -> object:
    if "buffer_bytes" not in arg:
        [(kind, value)] = arg.items()
        return SCALARS[kind](value)
    pointer, size = c_uint64(), c_size_t(arg["buffer_bytes"])
    cuda("cuMemAlloc_v2", byref(pointer), size)
    cleanup.callback(cuda, "cuMemFree_v2", pointer)
    if "random" in arg:
        fill = find_kernel("build/fill.ptx", f"fill_{arg['random']}")
        values = [pointer, size, c_uint64(arg.get("seed", position)), c_uint64(arg.get("below", 0))]
        launcher(fill, {"grid": [1024, 1, 1], "block": [256, 1, 1]}, values)()
    else:
        cuda("cuMemsetD8_v2", pointer, c_int(arg.get("fill_byte", 0)), size)
    return pointer


@contextmanager
def prepared(sim: Table) -> Iterator[Callable[[], None]]:
    """Gives a function that launches the workload, with its buffers filled and caches warm."""
    [launch] = sim["launch"]
    with ExitStack() as cleanup:
        values = [make_argument(arg, i, cleanup) for i, arg in enumerate(launch["args"])]
        run = launcher(find_kernel(sim["source"], launch["kernel"]), launch, values)
        for _ in range(WARMUP_LAUNCHES):
            run()
        yield run
        cuda("cuCtxSynchronize")


def describe_device() -> Table:
    """Asks while a kernel runs, since an idle device lowers its clock."""
    query = "--query-gpu=name,driver_version,clocks.sm"
    command = ["nvidia-smi", "--id=0", query, "--format=csv,noheader,nounits"]
    with prepared(workloads()["probe/ffma-rate"]) as run:
        for _ in range(2000):
            run()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as smi:
            while smi.poll() is None:
                run()
            name, version, clock = smi.communicate()[0].strip().split(", ")
    return {"device": name, "driver": version, "sm_clock_mhz": int(clock)}


def trace_durations() -> dict[str, Table]:
    # Imported here, so that the passes under ncu start quickly.
    from torch.profiler import ProfilerActivity, profile

    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        for sim in workloads().values():
            with prepared(sim) as run:
                for _ in range(TIMED_LAUNCHES):
                    run()
    with TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        events = json.loads(trace.read_text())["traceEvents"]

    kernels = [e for e in events if e.get("cat") == "kernel" and not e["name"].startswith("fill_")]
    kernels.sort(key=lambda event: event["ts"])
    each = WARMUP_LAUNCHES + TIMED_LAUNCHES
    if len(kernels) != each * len(workloads()):
        raise RuntimeError(f"traced {len(kernels)} of {each * len(workloads())} launches")
    results = {}
    for i, name in enumerate(workloads()):
        timed = kernels[i * each + WARMUP_LAUNCHES : (i + 1) * each]
        results[name] = {
            "duration_ns": round(median(event["dur"] for event in timed) * 1000),
            "registers": timed[0]["args"]["registers per thread"],
        }
    return results


def launch_for_ncu() -> None:
    for sim in workloads().values():
        with prepared(sim) as run:
            cuda("cuProfilerStart")
            run()
            cuda("cuProfilerStop")


def count(metrics: list[str]) -> dict[str, dict[str, int]]:
    """Reads the metrics of one warm launch of each workload."""
    with TemporaryDirectory() as folder:
        log = Path(folder, "ncu.csv")
        command = ["ncu", "--clock-control=none", "--cache-control=none"]
        command += ["--profile-from-start=off", "--csv", "--page=raw", "--print-units=base"]
        command += [f"--log-file={log}", f"--metrics={','.join(metrics)}"]
        status = subprocess.run([*command, sys.executable, __file__, "--under-ncu"]).returncode
        if status:
            raise RuntimeError(f"ncu failed:\n{log.read_text()[:2000]}")
        lines = [line for line in log.read_text().splitlines() if line.startswith('"')]
    _units, *rows = csv.DictReader(lines)
    return {
        name: {metric: round(float(row[metric].replace(",", ""))) for metric in metrics}
        for name, row in zip(workloads(), rows, strict=True)
    }


def add_counters(results: dict[str, Table]) -> None:
    counted = count(list(COUNTERS.values()))
    # On their own these fit one pass. Replaying a kernel for more would disturb what L2 holds.
    dram = count(DRAM_COUNTERS)
    for name, result in results.items():
        result.update({key: counted[name][metric] for key, metric in COUNTERS.items()})
        result["dram_bytes"] = sum(dram[name].values())


def write(path: Path, device: Table, results: dict[str, Table]) -> None:
    """One line a workload, for readable diffs."""
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(row)}" for name, row in results.items())
    path.write_text(f'{json.dumps(device)[:-1]}, "workloads": {{\n{lines}\n}}}}\n')


def main() -> None:
    if sys.argv[1:] == ["--under-ncu"]:
        open_device()
        launch_for_ncu()
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--counters", action="store_true", help="also read counters with ncu")
    options = parser.parse_args()

    open_device()
    device = describe_device()
    results = trace_durations()
    # Written first, so that the durations survive where ncu is refused the counters.
    write(options.output, device, results)
    if options.counters:
        add_counters(results)
        write(options.output, device, results)


if __name__ == "__main__":
    main()
