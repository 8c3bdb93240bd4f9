"""Time ResNet-50 in f16 from empty caches to its first result, in streamexec and in torch.compile. Both tune."""

import argparse
import contextlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch._inductor.config
from command import add_command_flags, torch_device
from torch_networks import new_model

CACHES = ("STREAMEXEC_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH")


def empty_caches(folder: Path) -> None:
    """Give new ones to the processes that start from now on."""
    os.environ.update({name: tempfile.mkdtemp(dir=folder) for name in CACHES})


def seconds(command: list[str]) -> float:
    """From before the process starts until it has ended, so loading the model and the libraries counts."""
    start = time.perf_counter()
    subprocess.run(command, stdout=sys.stderr, check=True)
    return time.perf_counter() - start


def streamexec_seconds(options: argparse.Namespace, folder: Path) -> tuple[float, float]:
    """The first start, and a second that finds its caches."""
    x, model = torch.randn(options.batch, 3, 224, 224).half(), folder / "resnet50.onnx"
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(new_model("resnet50").half(), (x,), model, input_names=["x"], dynamo=False)
    np.save(folder / "x.npy", x.numpy())
    files = [str(model), "--input", f"x={folder / 'x.npy'}", "--output", str(folder / "y.npz")]
    command = [options.streamexec, "run", "--platform", options.platform, "--fusion", "on", *files]
    empty_caches(folder)
    return seconds(command), seconds(command)


def compile_seconds(device: str, batch: int) -> float:
    """Only the first call, with PyTorch imported and the model on the device already."""
    torch.backends.cudnn.benchmark = True
    torch._inductor.config.freezing = True
    model, x = new_model("resnet50").to(device).half(), torch.randn(batch, 224, 224, 3).to(device).half().movedim(-1, 1)
    start = time.perf_counter()
    with torch.no_grad():
        torch.compile(model, dynamic=False)(x).cpu()
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_command_flags(parser)
    parser.add_argument("--batch", type=int, default=32)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        ours, again = streamexec_seconds(options, Path(folder))
        print(f"streamexec, the whole process:       {ours:6.1f} s")
        print(f"streamexec, started again:           {again:6.1f} s", flush=True)
        empty_caches(Path(folder))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            theirs = fresh.submit(compile_seconds, torch_device(options), options.batch).result()
        print(f"torch.compile, its first call alone: {theirs:6.1f} s")
    return 0 if ours < theirs else 1


if __name__ == "__main__":
    sys.exit(main())
