"""Check and time exported, language and quantised models beside their peers, on one GPU in one run.

First all rows are exported, compiled and checked side by side, from empty caches. Then they take turns on the GPU:
the peers, and then streamexec, which keeps its kernels but tunes again. On the host there are only the checks and our times.
"""

import argparse
import contextlib
import json
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accuracy import ALLOWED_RATIO, Errors
from command import add_command_flags, torch_device
from compare import Peer
from method import LANGUAGE, SETS

# A whole model is replayed a few times in each batch, on the same operands.
METHOD = {"sets": 1, "runs": 1, "replays": 5, "batches": 9, "flush_bytes": 1 << 28}
QUANTIZED_RESNET = "resnet50-int8"


@dataclass
class Row:
    name: str
    # arguments go to `streamexec bench`. A row that has none is exported.
    arguments: str = ""
    modes: tuple[str, ...] = ("compile",)
    # baseline names the row of ours that stands in for a peer.
    baseline: str = ""
    # figures are what is known so far, and peers wait for their turn.
    figures: dict[str, Any] = field(default_factory=lambda: {"peers_us": {}, "peers_peak_bytes": {}, "checks": [], "failures": []})
    peers: list[Peer] = field(default_factory=list)
    ready: bool = False


def all_rows() -> list[Row]:
    """In the order of their turns."""
    return [
        *(Row(name, modes=("compile", "eager")) for name in SETS["exports"]),
        # Not all of these can be replayed without a compiler.
        *(Row(name) for name in SETS["relatives"]),
        Row("llama-1b", "--workload llama-1b"),
        Row("llama-1b-32", "--workload llama-1b --batch 32"),
        Row("llama-1b-prompt", "--workload llama-1b-prompt"),
        Row("gpt2-train", "--workload gpt2-train"),
        Row("llama-8b", "--workload llama-8b"),
        *(Row(f"llama-8b-{codes}", f"--workload llama-8b --weights {codes}", (), "llama-8b") for codes in ("fp8", "int8", "int4")),
        Row("llama-1b-prompt-fp8", "--workload llama-1b-prompt --products fp8", (), "llama-1b-prompt"),
        Row("gemm-fp8", "--workload gemm-fp8", ("eager",)),
        Row("gemm-int8", "--workload gemm-int8", ("eager",)),
        Row("resnet50-256", "--workload resnet50 --batch 256", ()),
        Row(QUANTIZED_RESNET, modes=(), baseline="resnet50-256"),
        Row("bert", "--workload bert", ("compile", "xla")),
    ]


class Suite:
    def __init__(self, options: argparse.Namespace, rows: list[Row], scratch: Path) -> None:
        self.options, self.rows, self.scratch = options, {row.name: row for row in rows}, scratch
        self.start, self.deadline = time.monotonic(), time.monotonic() + options.patience
        self.batch = 2 if options.miniature else 256
        self.kernels = (options.kernels or scratch / "kernels").resolve()
        self.kernels.mkdir(0o700, exist_ok=True)
        # Several of the largest models at once would not fit on the card.
        self.largest = threading.Lock()

    def say(self, row: Row, text: str) -> None:
        print(f"{time.monotonic() - self.start:4.0f} s  {row.name}: {text}", file=sys.stderr, flush=True)

    def time_left(self) -> float:
        return float(self.deadline - time.monotonic())

    def attempt(self, row: Row, step: Callable[[Row], None]) -> None:
        try:
            step(row)
        except (OSError, KeyError, ValueError, RuntimeError, subprocess.SubprocessError) as error:
            row.figures["failures"].append(f"{step.__name__}: {error}")
            self.say(row, row.figures["failures"][-1])

    def run(self, row: Row, command: list[str], given: bytes = b"") -> bytes:
        environment = {**os.environ, "STREAMEXEC_CACHE_DIR": str(self.scratch / row.name / "cache")}
        done = subprocess.run(command, input=given, capture_output=True, env=environment, timeout=self.time_left(), check=False)
        if done.returncode != 0:
            raise RuntimeError(done.stderr.decode(errors="replace")[-1200:])
        return done.stdout

    def call(self, row: Row, function: str, *arguments: object) -> Any:
        """Call a function in a process of its own, which takes its share of the GPU with it when it ends."""
        return pickle.loads(self.run(row, [sys.executable, str(Path(__file__).with_name("call.py")), function], pickle.dumps(arguments)))

    def streamexec(self, row: Row, verb: str, *arguments: object) -> bytes:
        return self.run(row, [self.options.streamexec, verb, "--platform", self.options.platform, *map(str, arguments)])

    def bench(self, row: Row, *more: object) -> dict[str, Any]:
        work = row.arguments.split() or ["--model", str(self.scratch / row.name / "model.onnx")]
        if row.name == QUANTIZED_RESNET or (self.options.miniature and row.name in ("resnet50-256", "bert")):
            work += ["--batch", str(self.batch)]
        if self.options.miniature and row.name.startswith(LANGUAGE) and row.arguments:
            work += ["--miniature", "--dtype", "bf16"]
        return dict(json.loads(self.streamexec(row, "bench", "--json", "--fused-only", *work, *more))["results"][0])

    def start_peers(self, row: Row, result: dict[str, Any]) -> None:
        if self.options.platform == "host":
            return
        asked = [{**result, **row.figures, "method": METHOD}]
        if modes := [mode for mode in row.modes if mode != "xla"]:
            row.peers.append(Peer("torch_peer.py", modes, asked))
        if "xla" in row.modes:
            row.peers.append(Peer("xla_peer.py", [], asked))

    def note(self, row: Row, errors: Errors) -> None:
        row.figures["checks"].append({"name": errors.name, "ours": errors.ours, "theirs": errors.theirs, "ratio": errors.ratio()})
        self.say(row, f"{errors.name}: {errors.ours:.2e} from float32, and the peer {errors.theirs:.2e}")
        if errors.ratio() > ALLOWED_RATIO:
            row.figures["failures"].append(f"{errors.name}: {errors.ratio():.2f} times as far from float32 as the peer")

    def prepare_export(self, row: Row) -> None:
        folder = self.scratch / row.name
        if row.name == QUANTIZED_RESNET:
            self.call(row, "qdq.export", self.batch, folder)
        else:
            kind = "miniature" if self.options.miniature else ""
            self.start_peers(row, {"workload": row.name, "shape": kind, "dtype": "f16", "problem": {"x": [], "kind": kind}})
            self.call(row, "zoo.export", row.name, self.options.miniature, torch_device(self.options), folder)
        row.ready = True
        self.say(row, "exported")
        self.streamexec(
            row, "run", folder / "model.onnx", "--fusion=on", "--inputs", folder / "inputs.npz", "--output", folder / "ours.npz"
        )
        theirs, exact = (torch.from_numpy(np.load(folder / "expected.npz")[side]) for side in ("theirs", "exact"))
        self.note(row, Errors.of("outputs", torch.from_numpy(np.load(folder / "ours.npz")["y"])[: len(exact)], theirs, exact))

    def prepare_built_in(self, row: Row) -> None:
        folder, row.ready = self.scratch / row.name, True
        with self.largest if "llama-8b" in row.name else contextlib.nullcontext():
            checked = row.name.startswith(LANGUAGE)
            result = self.bench(row, *(["--save", folder] if checked else []))
            self.say(row, "compiled")
            self.start_peers(row, result)
            if checked and not row.baseline:
                for errors in self.call(row, "accuracy.check", {**result, "saved": folder / "0.npz"}, torch_device(self.options)):
                    self.note(row, errors)

    def prepare(self, row: Row) -> None:
        cache = self.scratch / row.name / "cache"
        cache.mkdir(0o700, parents=True)
        (cache / "kernels").symlink_to(self.kernels)
        self.attempt(row, self.prepare_built_in if row.arguments else self.prepare_export)
        for peer in list(row.peers):
            if not peer.wait_until_ready(self.time_left()):
                row.peers.remove(peer)
                row.figures["failures"].append(f"{peer.script} was not ready in time")

    def time_peers(self, row: Row) -> None:
        for peer in row.peers:
            peer.finish(self.time_left())
        if missing := [mode for mode in row.modes if row.peers and mode not in row.figures["peers_us"]]:
            raise RuntimeError(f"there is no time for {', '.join(missing)}")

    def time_ours(self, row: Row) -> None:
        for choices in (self.scratch / row.name / "cache").glob("problems*"):
            choices.unlink()
        result = self.bench(row, *(["--profile"] if self.options.profile else []))
        row.figures.update({key: result.get(key) for key in ("fused_us", "floor_us", "fused_launches", "peak_bytes", "steps")})

    def compare_with_baseline(self, row: Row) -> None:
        baseline = self.rows[row.baseline].figures
        row.figures["peers_us"][row.baseline] = baseline["fused_us"]
        row.figures["peers_peak_bytes"][row.baseline] = baseline["peak_bytes"]
        if row.arguments:
            ours, whole = (np.load(self.scratch / name / "0.npz")["output/y"] for name in (row.name, row.baseline))
            row.figures["from_baseline"] = float(np.linalg.norm(ours - whole) / np.linalg.norm(whole))

    def measure(self) -> None:
        threads = [threading.Thread(target=self.prepare, args=[row]) for row in self.rows.values()]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        for row in self.rows.values():
            self.deadline = time.monotonic() + self.options.turn
            self.attempt(row, self.time_peers)
            self.deadline = time.monotonic() + self.options.turn
            if row.ready:
                self.attempt(row, self.time_ours)
            if row.baseline in self.rows:
                self.attempt(row, self.compare_with_baseline)
            self.say(row, line(row))
            if self.options.output:
                self.options.output.write_text(json.dumps({name: row.figures for name, row in self.rows.items()}))


def ratio(row: Row) -> float | None:
    """The fastest peer's time over ours."""
    times, ours = row.figures["peers_us"].values(), row.figures.get("fused_us")
    return float(min(times) / ours) if times and ours else None


def line(row: Row) -> str:
    figures, cells = row.figures, []
    if ours := figures.get("fused_us"):
        cells += [f"{ours / 1e3:8.3f} ms", f"{figures['floor_us'] / ours:4.0%} of floor", f"{figures['fused_launches']:4} launches"]
        cells += [f"{(figures['peak_bytes'] or 0) / 1e6:6.0f} MB"]
    for peer, us in figures["peers_us"].items():
        peak = figures["peers_peak_bytes"].get(peer)
        cells.append(f"{peer} {us / 1e3:.3f} ms" + (f" {us / ours:.2f}x" if ours else "") + (f" {peak / 1e6:.0f} MB" if peak else ""))
    if figures["checks"]:
        cells.append(f"error {max(check['ratio'] for check in figures['checks']):.2f} of the peer's")
    if "from_baseline" in figures:
        cells.append(f"logits {figures['from_baseline']:.3f} from {row.baseline}'s")
    return ", ".join(cells + ["FAILED"] * bool(figures["failures"]))


def main() -> int:
    rows = all_rows()
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_command_flags(parser)
    parser.add_argument("rows", nargs="*", help=f"all by default: exports, relatives, or any of {', '.join(row.name for row in rows)}")
    parser.add_argument("--output", type=Path, help="a file for all the figures, as JSON, which is written after each row")
    parser.add_argument("--profile", action="store_true", help="add each of our steps to that file")
    parser.add_argument("--miniature", action="store_true", help="shrink the models, to try out a set-up")
    parser.add_argument("--kernels", type=Path, help="a private folder that keeps our compiled kernels from one run to the next")
    parser.add_argument("--patience", type=float, default=1800, help="seconds after which whatever is still compiling is given up")
    parser.add_argument("--turn", type=float, default=300, help="the most seconds that either side of a row may take to be timed")
    options = parser.parse_args()
    wanted = [name for given in options.rows for name in SETS.get(given, [given])]
    if unknown := set(wanted) - {row.name for row in rows}:
        parser.error(f"there is no row {', '.join(sorted(unknown))}")
    rows = [row for row in rows if not wanted or row.name in wanted]

    # All the processes share the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "2")
    with tempfile.TemporaryDirectory() as scratch:
        Suite(options, rows, Path(scratch)).measure()
    for row in rows:
        print(f"{row.name:20} {line(row)}")
        for failure in row.figures["failures"]:
            print(f"  {failure}")
    for title, names in SETS.items():
        if ratios := [r for row in rows if row.name in names and (r := ratio(row))]:
            print(f"{len(ratios)} {title}: geometric mean {statistics.geometric_mean(ratios):.3f}x, least {min(ratios):.3f}x")
    return int(any(row.figures["failures"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
