"""Time an exported BERT-base at shapes that change, beside PyTorch eager. Build its other half with `go build ./bench/peers/shapes`."""

import argparse
import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

Shape = tuple[int, int]

LEAST_SPEEDUP, LONGEST_WAIT_MS, MOST_WARM_RATIO = 1.3, 10, 1.15
# Our distance from float32 may be this many times PyTorch's own.
MOST_ERROR_RATIO = 2


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers), add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def inputs(shape: Shape, device: str) -> tuple[Tensor, Tensor]:
    """Return the tokens and the mask that shapes/main.go makes."""
    batch, length = shape
    ids = (torch.arange(batch * length) * 37 % 499).reshape(shape)
    mask = torch.arange(length) < length - torch.arange(batch)[:, None] % 4
    return ids.to(device), mask.long().to(device)


def export(model: nn.Module, path: Path) -> None:
    axes = {0: "batch", 1: "length"}
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(model, inputs((3, 9), "cpu"), path, input_names=["input_ids", "attention_mask"], dynamic_shapes=[axes, axes])


def eager_times(model: nn.Module, shapes: list[Shape], device: str) -> list[float]:
    wait = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    times = []
    for given in [inputs(shape, device) for shape in shapes]:
        wait()
        start = time.perf_counter()
        model(*given)
        wait()
        times.append((time.perf_counter() - start) * 1000)
    return times


def verdict(what: str, met: bool) -> bool:
    print(f"{what}: {'ok' if met else 'MISSED'}")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--timer", default="./shapes", help="the path of the Go program")
    parser.add_argument("--platform", default="cuda", choices=("cuda", "host"), help="where both sides run")
    parser.add_argument("--count", type=int, default=200, help="how many shapes")
    parser.add_argument("--largest", type=int, nargs=2, default=(32, 512), metavar=("BATCH", "LENGTH"))
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--tuning-seconds", type=float, default=20, help="how long to go on taking shapes to time once tuned")
    options = parser.parse_args()
    device = "cpu" if options.platform == "host" else "cuda"
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    every = [(batch, length) for batch in range(1, options.largest[0] + 1) for length in range(8, options.largest[1] + 1)]
    start, *shapes = random.Random(0).sample(every, options.count + 1)
    model = Encoder(options.layers).eval().half()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export(model, folder / "model.onnx")
        (folder / "shapes.json").write_text(json.dumps({"shapes": shapes, "start": start, "tuning_seconds": options.tuning_seconds}))
        subprocess.run([options.timer, options.platform, folder / "model.onnx", folder], check=True)
        ours = json.loads((folder / "times.json").read_text())
        outputs = {kind: np.fromfile(folder / f"{kind}.bin", np.float16) for kind in ("untuned", "tuned")}

    model.to(device)
    began, *first = eager_times(model, [start, *shapes], device)
    second = eager_times(model, shapes, device)
    outputs["PyTorch"] = model(*inputs(shapes[0], device)).cpu().numpy().ravel()
    exact = model.float()(*inputs(shapes[0], device)).cpu().numpy().ravel()
    errors = {kind: float(np.linalg.norm(y - exact) / np.linalg.norm(exact)) for kind, y in outputs.items()}

    print(f"{len(shapes)} shapes, ms  {'start':>9} {'each once':>10} {'median':>8} {'again':>9}")
    for side, (a, b, c) in {"PyTorch eager": (began, first, second), "streamexec": (ours["start"], ours["first"], ours["second"])}.items():
        print(f"{side:15} {a:9.0f} {sum(b):10.0f} {statistics.median(b):8.2f} {sum(c):9.0f}")
    for shape, tuned, alone in zip(shapes, ours["tuned"], ours["exact"], strict=False):
        print(f"{shape}: {tuned:.3f} ms once tuned, and {alone:.3f} compiled for it alone")
    waits = sorted(a - b for a, b in zip(ours["first"], ours["second"], strict=True))
    speedup, warm = sum(first) / sum(ours["first"]), sum(ours["tuned"]) / sum(ours["exact"])
    late = sum(wait > LONGEST_WAIT_MS for wait in waits)
    met = [
        verdict(f"Distance from float32 {errors}", all(e <= MOST_ERROR_RATIO * errors["PyTorch"] for e in errors.values())),
        verdict(f"Each shape once: {speedup:.2f} times PyTorch's speed", speedup >= LEAST_SPEEDUP),
        verdict(f"A new shape waits {statistics.median(waits):.1f} ms, at most {waits[-1]:.1f}; {late} over {LONGEST_WAIT_MS}", late == 0),
        verdict(f"Once tuned: {warm:.2f} times as long as exact programs", warm <= MOST_WARM_RATIO),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
