"""The workloads in PyTorch, replayed from a CUDA graph. The arguments choose among eager, compile and cudnn."""

import contextlib
import sys
import traceback
from collections.abc import Callable

import torch
import torch._functorch.config
import torch._inductor.config
from method import EXPORTS, GPT2_TRAINING, LANGUAGE, NETWORKS, PATTERNS, TRAINING, Case, Figures, await_turn, is_model, median_us, serve
from torch import Tensor
from torch_language import language
from torch_libraries import library
from torch_networks import network
from torch_patterns import Pattern, pattern


def inductor_in_turn(module: torch.fx.GraphModule, examples: list[Tensor]) -> Callable[..., object]:
    """torch.compile's own back end. It compiles beside the other peers, but its first run, which tunes, waits for the GPU."""
    compiled = torch._dynamo.lookup_backend("inductor")(module, examples)

    def run(*operands: Tensor) -> object:
        # Coordinate descent compiles as it tunes, for minutes, so it cannot wait.
        if not torch._inductor.config.coordinate_descent_tuning:
            await_turn()
        return compiled(*operands)

    return run


def time(case: Case, function: Callable[..., object], sets: list[tuple[Tensor, ...]], replayed: bool) -> tuple[float, int]:
    """Return microseconds, and the peak bytes of a run once it is tuned."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            function(*sets[0])
    torch.cuda.synchronize()
    await_turn()
    # cuBLAS keeps a workspace for each stream that it has met, and the peer should pay for only one.
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.reset_peak_memory_stats()
    outputs: dict[int, object] = {}  # Holding them makes the outputs rotate as the inputs do.

    def runs() -> None:
        for run in range(case.runs):
            outputs[run % case.sets] = function(*sets[run % case.sets])

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph) if replayed else contextlib.nullcontext():
        runs()
    peak = torch.cuda.max_memory_allocated() - sum(operand.nbytes for spare in sets[1:] for operand in spare)
    junk = torch.empty(case.flush_bytes, device="cuda", dtype=torch.uint8)
    return median_us(case, junk.zero_, graph.replay if replayed else runs, lambda: None), peak


def exported(case: Case) -> Pattern:
    from zoo import Zoo  # Its libraries take seconds, which no other workload should pay.

    example = Zoo(miniature=case.kind == "miniature").example(case.workload, "cuda")
    inputs = [x.contiguous(memory_format=torch.channels_last) if name == "x" else x for name, x in example.inputs.items()]
    return Pattern(lambda: tuple(x.clone() for x in inputs), [example.model.to(memory_format=torch.channels_last)])


def work_of(case: Case) -> Pattern:
    if case.workload.startswith(LANGUAGE):
        return language(case)
    if case.workload in EXPORTS:
        return exported(case)
    return (pattern if case.workload in PATTERNS else network if case.workload in NETWORKS else library)(case)


def measure(case: Case) -> Figures:
    if not is_model(case.workload):
        await_turn()
    work = work_of(case)
    sets = [work.operands() for _ in range(case.sets)]
    torch.compiler.reset()
    compiled = [torch.compile(f, dynamic=False, backend=inductor_in_turn) for f in work.spellings]
    # The compiler goes first, while the turn is still to come.
    modes = {
        "compile": compiled if case.workload in PATTERNS or is_model(case.workload) else [],
        "eager": work.spellings,
        "cudnn": [work.fused] if work.fused else [],
    }
    figures = Figures()
    for mode, functions in modes.items():
        if mode not in sys.argv[1:] or not functions:
            continue
        if mode != "compile":
            await_turn()
        try:
            figures.peers_us[mode], peak = min(time(case, work.around(f), sets, work.replayed) for f in functions)
        except RuntimeError:
            traceback.print_exc()
            continue
        if case.workload.startswith((TRAINING, GPT2_TRAINING)):
            figures.peers_peak_bytes[mode] = peak
    return figures


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch._inductor.config.freezing = True  # It folds norms into weights.
    torch._functorch.config.force_non_lazy_backward_lowering = True  # The backward pass compiles before the turn too.
    print(f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}", file=sys.stderr)
    with torch.no_grad():
        serve(measure)
