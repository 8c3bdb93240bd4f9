"""The timing method of `streamexec bench`, for its peers.

A peer reads that command's results as a line of JSON, so it takes the same shapes and type, rotates through as many
sets of operands, and times as many runs in a batch. It prints an empty line when it needs the GPU to itself, and waits
for one in return. Its last line has the figures for each result.
"""

import functools
import json
import os
import statistics
import sys
import traceback
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, TextIO

import torch

EPSILON = 1e-5
TRAINING = "resnet50-train"
NETWORKS = ("resnet50", "mobilenetv2", "bert", TRAINING)
GPT2_TRAINING = "gpt2-train"
# These begin the names of the built-in language models.
LANGUAGE = ("llama-1b", "llama-8b", GPT2_TRAINING)
TEN = (
    "llama-decode",
    "llama-prefill",
    "gpt2",
    "bert-masked",
    "modernbert",
    "vit-b16",
    "swin-t",
    "convnext-t",
    "efficientnet-b0",
    "vae-decoder",
)
RELATIVES = (
    "qwen2-decode",
    "qwen3-decode",
    "pythia-decode",
    "qwen3-prefill",
    "gemma2-prefill",
    "phi3-prefill",
    "mpnet",
    "t5-encoder",
    "deberta",
    "whisper-encoder",
    "wav2vec2",
    "beit-b16",
    "pvt-b1",
    "convnextv2-n",
    "regnety-3.2",
    "mobilenetv3",
    "resnext50",
    "densenet121",
    "mobilevit-s",
)
EXPORTS = TEN + RELATIVES
SETS = {"exports": TEN, "relatives": RELATIVES}
PATTERNS = ("cba", "bna-inference", "bna-forward", "bna-backward", "addrelu", "addnrelugrad")
# Flushing several times keeps the GPU busy while Python enqueues a batch, so that Python is not what is timed.
FLUSHES = 8


def is_model(workload: str) -> bool:
    return workload in NETWORKS + EXPORTS or workload.startswith(LANGUAGE)


@dataclass(frozen=True)
class Case:
    """One result of `streamexec bench`."""

    workload: str
    dtype: str
    sets: int
    runs: int
    replays: int
    batches: int
    flush_bytes: int
    x: list[int]
    w: list[int] = field(default_factory=list)
    kind: str = ""
    channels_first: bool = False
    stride: Sequence[int] = (1,)
    padding: Sequence[int] = (0,)
    dilation: Sequence[int] = (1,)
    output_padding: Sequence[int] = (0,)
    groups: int = 1
    transposed: bool = False
    bias: bool = False
    transpose_a: bool = False
    transpose_b: bool = False
    causal: bool = False
    rank: int = 1
    sizes: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def parse(result: dict[str, Any]) -> "Case":
        return Case(workload=result["workload"], dtype=result["dtype"], **result["problem"], **result["method"])

    def spatial(self, values: Sequence[int]) -> list[int]:
        """One value for each spatial axis."""
        return list(values) * ((len(self.x) - 2) // len(values))


@dataclass
class Figures:
    """A peer's answer for one result, by mode."""

    peers_us: dict[str, float] = field(default_factory=dict)
    peers_peak_bytes: dict[str, int] = field(default_factory=dict)


@functools.cache
def replies() -> TextIO:
    """Take standard output away from the libraries, whose messages would garble the replies."""
    private = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return private


@functools.cache
def await_turn() -> None:
    """Call this before anything is tuned or timed: until it returns, other peers are compiling."""
    print(file=replies(), flush=True)
    if not sys.stdin.readline():
        sys.exit("the comparison has stopped")


def median_us(case: Case, flush: Callable[[], object], replay: Callable[[], object], reach: Callable[[], object]) -> float:
    """Time one run on the device. reach orders PyTorch's current stream after the work enqueued so far."""
    times = []
    for _ in range(1 + case.batches):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        for _ in range(FLUSHES):
            flush()
        reach()
        start.record()
        for _ in range(case.replays):
            replay()
        reach()
        stop.record()
        stop.synchronize()
        times.append(1e3 * float(start.elapsed_time(stop)) / (case.replays * case.runs))
    return statistics.median(times[1:])


def serve(measure: Callable[[Case], Figures]) -> None:
    """Answer for every result on standard input, going on past one that fails."""
    output, answers = replies(), []
    for result in json.loads(sys.stdin.readline()):
        try:
            answers.append(measure(Case.parse(result)))
        except (RuntimeError, ValueError, TypeError):
            traceback.print_exc()
            answers.append(Figures())
    await_turn()
    print(json.dumps([asdict(answer) for answer in answers]), file=output, flush=True)
