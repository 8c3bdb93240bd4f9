"""Time the host platform beside ONNX Runtime and NumPy's BLAS, in float32 on the cores that this process may use."""

import argparse
import functools
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from command import bench
from onnxruntime.transformers.optimizer import optimize_model

MODELS = ("resnet18", "resnet50", "mobilenetv2", "minilm", "gpt2")
# What ONNX Runtime's optimizer for transformers must be told: the family, the heads and the width.
TRANSFORMERS = {"minilm": ("bert", 12, 384), "gpt2": ("gpt2", 12, 768)}
SIDE = 2048
# The largest difference allowed between the two sides, over the largest magnitude in that output.
TOLERANCE = 1e-3


def median_ms(method: dict[str, int], run: Callable[[], object]) -> float:
    """Time as `streamexec bench` did: each batch empties the cache first, and the first batch only warms up."""
    flush, runs, times = np.empty(method["flush_bytes"], np.uint8), method["runs"] * method["replays"], []
    for _ in range(1 + method["batches"]):
        flush += 1
        start = time.perf_counter()
        for _ in range(runs):
            run()
        times.append(1e3 * (time.perf_counter() - start) / runs)
    return statistics.median(times[1:])


def variants(name: str, path: Path) -> list[Path]:
    """The model, and for a transformer also ONNX Runtime's own rewriting of it."""
    if name not in TRANSFORMERS:
        return [path]
    rewritten = path.with_suffix(".rewritten.onnx")
    if not rewritten.exists():
        optimize_model(str(path), *TRANSFORMERS[name], opt_level=0).save_model_to_file(str(rewritten))
    return [path, rewritten]


def onnxruntime_ms(path: Path, threads: int, ours: dict[str, Any]) -> float:
    """Time a model on the inputs of our result, and check that the outputs agree. Its threads end with the call."""
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    settings.intra_op_num_threads = threads
    settings.add_session_config_entry("session.intra_op.allow_spinning", "1")
    session = onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])
    saved, binding = dict(np.load(ours["saved"])), session.io_binding()
    # The rewriting may narrow a transformer's integer inputs.
    inputs = {
        i.name: saved[f"input/{i.name}"].astype(np.int32) if "int32" in i.type else saved[f"input/{i.name}"] for i in session.get_inputs()
    }
    outputs = {o.name: np.empty_like(saved[f"output/{o.name}"]) for o in session.get_outputs()}
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    taken = median_ms(ours["method"], functools.partial(session.run_with_iobinding, binding))
    for name, theirs in outputs.items():
        error = np.abs(saved[f"output/{name}"] - theirs).max() / np.abs(theirs).max()
        if not error <= TOLERANCE:
            sys.exit(f"{path.name}: output {name} differs from ONNX Runtime's by {error:.2g} of its range")
    return taken


def compare_model(options: argparse.Namespace, name: str, folder: Path, cores: int) -> tuple[float, float]:
    """Each side's best round. The first round finds the peer's fastest settings, and the others keep them."""
    path, ours, theirs = options.models / f"{name}.onnx", [], []
    settings = [(variant, threads) for variant in variants(name, path) for threads in ([cores, cores // 2] if cores >= 8 else [cores])]
    for turn in range(options.rounds):
        result = bench(options, ["--model", str(path)], save_in=folder / f"{name}{turn}")["results"][0]
        ours.append(result["fused_us"] / 1e3)
        taken, best = min((onnxruntime_ms(*setting, result), setting) for setting in settings)
        theirs.append(taken)
        settings = [best]
    print(f"{name}: ONNX Runtime is fastest on {best[0].name} with {best[1]} threads", file=sys.stderr)
    return min(ours), min(theirs)


def compare_product(options: argparse.Namespace, folder: Path) -> tuple[float, float]:
    shapes, ours, theirs = folder / "square.csv", [], []
    shapes.write_text(f"m,n,k\n{SIDE},{SIDE},{SIDE}\n")
    a, b, c = np.random.default_rng(0).standard_normal((3, SIDE, SIDE), np.float32)
    for _ in range(options.rounds):
        result = bench(options, ["--shapes", str(shapes)])["results"][0]
        ours.append(result["fused_us"] / 1e3)
        theirs.append(median_ms(result["method"], lambda: np.matmul(a, b, out=c)))
    return min(ours), min(theirs)


def print_patterns(reports: list[dict[str, Any]]) -> None:
    print(f"{'ms':40} {'fused':>9} {'unfused':>9} {'ratio':>7} {'floor':>6}")
    for rounds in zip(*(report["results"] for report in reports), strict=True):
        fused, unfused, floor = (min(result[key] for result in rounds) / 1e3 for key in ("fused_us", "unfused_us", "floor_us"))
        label = f"{rounds[0]['workload']} {rounds[0]['shape']}"
        print(f"{label:40} {fused:9.2f} {unfused:9.2f} {unfused / fused:6.2f}x {floor / fused:6.0%}")


def print_row(label: str, ours: float, theirs: float) -> float:
    print(f"{label:40} {ours:9.2f} {theirs:9.2f} {theirs / ours:6.2f}x", flush=True)
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streamexec", default="streamexec", help="the command's path")
    parser.add_argument("--models", type=Path, required=True, help="a folder of models; host_models.py exports those that it lacks")
    parser.add_argument("--model", action="append", choices=MODELS, help="time only this model")
    parser.add_argument("--rounds", type=int, default=2, help="how often the sides take turns")
    parser.set_defaults(platform="host")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    logging.disable(logging.WARNING)
    names = options.model or MODELS
    if missing := [f"--model={name}" for name in names if not (options.models / f"{name}.onnx").exists()]:
        subprocess.run(
            [sys.executable, Path(__file__).with_name("host_models.py"), options.models, *missing], stdout=sys.stderr, check=True
        )

    reports = [bench(options, []) for _ in range(options.rounds)]
    device = reports[0]["device"]
    cores = device["compute_units"]
    print(f"{device['name']}, {cores} threads, {device['versions']}; ONNX Runtime {onnxruntime.__version__}, NumPy {np.__version__}")
    print_patterns(reports)
    print(f"{'ms':40} {'ours':>9} {'peer':>9} {'ratio':>7}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        ratios = [print_row(name, *compare_model(options, name, Path(folder), cores)) for name in names]
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x")
        print_row(f"{SIDE}³ product, beside NumPy", *compare_product(options, Path(folder)))


if __name__ == "__main__":
    main()
