"""Time streamexec, PyTorch and XLA one after another on one NVIDIA GPU, and print each peer's time over ours."""

import argparse
import contextlib
import json
import os
import select
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from command import EPILOG, add_command_flags, bench
from method import is_model

TORCH_MODES = ["eager", "compile", "cudnn"]
PEERS = [*TORCH_MODES, "xla"]
# Several peers compile at once, and each of a peer's workers takes seconds to start.
COMPILE_THREADS = 3


class Peer:
    """A process that times some of the results. It starts at once, and speaks as method.py describes."""

    def __init__(self, script: str, arguments: list[str], results: list[dict[str, Any]]) -> None:
        self.script, self.results = script, results
        self.label = f"{script} on {results[0]['workload']} {results[0]['shape']}" if len(results) == 1 else script
        self.process = subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name(script)), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TORCHINDUCTOR_COMPILE_THREADS": str(COMPILE_THREADS)},
        )
        with contextlib.suppress(BrokenPipeError):  # finish reports a peer that has died.
            print(json.dumps(results), file=self.process.stdin, flush=True)

    def wait_until_ready(self, seconds: float | None = None) -> bool:
        """One that takes longer is ended."""
        if not self.process.stdout or not select.select([self.process.stdout], [], [], seconds and max(seconds, 0))[0]:
            self.process.kill()
            return False
        self.process.stdout.readline()
        print(f"{self.label} is ready", file=sys.stderr)
        return True

    def finish(self, seconds: float | None = None) -> None:
        """Give it the GPU, and add its figures to each result."""
        answer = ""
        with contextlib.suppress(BrokenPipeError):
            print(file=self.process.stdin, flush=True)
        if self.process.stdout and select.select([self.process.stdout], [], [], seconds)[0]:
            answer = self.process.stdout.readline()
        self.process.kill()  # PyTorch would take seconds to leave.
        self.process.wait()
        if not answer:
            print(f"{self.label} failed with status {self.process.returncode}", file=sys.stderr)
            return
        for result, figures in zip(self.results, json.loads(answer), strict=True):
            for name, by_peer in figures.items():
                result[name].update(by_peer)
        print(f"{self.label} has been timed", file=sys.stderr)


def start(peers: list[str], results: list[dict[str, Any]]) -> list[Peer]:
    """PyTorch gets a process for each whole model, since those take long to compile."""
    started = []
    if modes := [p for p in peers if p in TORCH_MODES]:
        groups = [[r] for r in results if is_model(r["workload"])] + [[r for r in results if not is_model(r["workload"])]]
        started = [Peer("torch_peer.py", modes, group) for group in groups if group]
    return [*started, Peer("xla_peer.py", [], results)] if "xla" in peers else started


def row(label: str, ours: float, floor: float, times: dict[str, float], peers: list[str]) -> str:
    cells = [f"{times[p]:8.1f} {times[p] / ours:4.2f}x" if p in times else f"{'-':>14}" for p in peers]
    return f"{label:48} {ours:8.1f} {floor / ours:6.0%}  " + "  ".join(cells)


def print_table(report: dict[str, Any], peers: list[str]) -> None:
    print(f"{report['device']['name']}: microseconds, and each peer's time over ours")
    print(f"{'workload':48} {'ours':>8} {'floor':>6}  " + "  ".join(f"{p:>14}" for p in peers))
    for r in report["results"]:
        print(row(f"{r['workload']} {r['shape']}", r["fused_us"], r["floor_us"], r["peers_us"], peers))
        for peer, peak in r["peers_peak_bytes"].items():
            print(f"  peak memory: ours {r['peak_bytes'] / 1e6:.0f} MB, {peer} {peak / 1e6:.0f} MB")
    for workload in dict.fromkeys(r["workload"] for r in report["results"] if not is_model(r["workload"])):
        if len(group := [r for r in report["results"] if r["workload"] == workload]) > 1:
            print_summary(workload, group, [p for p in peers if all(p in r["peers_us"] for r in group)], peers)


def print_summary(workload: str, group: list[dict[str, Any]], complete: list[str], peers: list[str]) -> None:
    ours, floor = (sum(r[key] for r in group) for key in ("fused_us", "floor_us"))
    print(row(f"{workload}, sum of {len(group)}", ours, floor, {p: sum(r["peers_us"][p] for r in group) for p in complete}, peers))
    for peer in complete:
        ratios = [r["peers_us"][peer] / r["fused_us"] for r in group]
        print(f"  {peer}: geometric mean {statistics.geometric_mean(ratios):.3f}x, least {min(ratios):.3f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=EPILOG, allow_abbrev=False)
    add_command_flags(parser, platforms=["cuda"])
    parser.add_argument("--peer", action="append", choices=PEERS, help="a peer to time; all by default")
    parser.add_argument("--output", type=Path, help="a file for all the figures, as JSON")
    options, rest = parser.parse_known_args()
    peers = options.peer or PEERS

    report = bench(options, rest)
    report["results"] = [{**r, "peers_us": {}, "peers_peak_bytes": {}} for r in report["results"] if "problem" in r]
    processes = start(peers, report["results"])
    for process in processes:
        process.wait_until_ready()
    for process in processes:
        process.finish()
        if options.output:
            options.output.write_text(json.dumps(report, indent=1))
    print_table(report, peers)
    return 0 if all(r["peers_us"] for r in report["results"]) else 1


if __name__ == "__main__":
    sys.exit(main())
