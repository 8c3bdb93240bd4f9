"""Time the tokens of an exported Llama 1B whose cache is tied, beside the built-in one, and check their logits against PyTorch's.

Build its other half with `go build ./bench/peers/generation`.
"""

import argparse
import base64
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers
from accuracy import ALLOWED_RATIO, Errors
from command import add_command_flags, bench, torch_device
from torch import Tensor
from zoo import NextToken, Zoo

MOST_RATIO = 1.1
FORMS = {
    "queued": "Enqueue, the token chosen on the device",
    "waited": "The same, and each token downloaded",
    "host": "Run, with the logits downloaded",
    "untuned": "The same, while it is being tuned",
    "first": "The same, for the first token",
}


def export(model: Any, path: Path) -> None:
    config = model.config
    parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past = [torch.randn(1, config.num_key_value_heads, 5, config.head_dim).half() for _ in parts]
    new = {1: "new"}
    with contextlib.redirect_stdout(sys.stderr):
        torch.onnx.export(
            NextToken(model).eval(),
            (torch.tensor([[7, 8, 9]]), torch.tensor([[5, 6, 7]]), *past),
            path,
            input_names=["input_ids", "position_ids", *(f"past_key_values.{part}" for part in parts)],
            output_names=["logits", *(f"present.{part}" for part in parts)],
            dynamic_shapes=(new, new, tuple({2: "past"} for _ in parts)),
            verbose=False,
        )


def logits_after(model: Any, tokens: list[int], lengths: list[int]) -> Tensor:
    """PyTorch takes the whole sequence at once, with no cache."""
    ids, kept = torch.tensor([tokens], device=model.device), torch.tensor(lengths, device=model.device) - 1
    return model(ids, use_cache=False, logits_to_keep=kept).logits[0].float()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_command_flags(parser)
    parser.add_argument("--timer", default="./generation", help="the path of the Go program")
    parser.add_argument("--miniature", action="store_true", help="take one small layer and few tokens")
    parser.add_argument("--model", type=Path, help="where to keep the export, or to find that of an earlier run on this machine")
    parser.add_argument("--export-only", action="store_true", help="stop once that is written")
    options = parser.parse_args()
    if options.export_only and not options.model:
        parser.error("--export-only needs --model")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    device = torch_device(options)
    with torch.device(device):
        model = transformers.LlamaForCausalLM(Zoo(options.miniature).llama(16, use_cache=True)).half().eval().cpu()
    if options.export_only:
        export(model, options.model)
        return 0

    workload = ["--workload", "llama-1b", "--batch", "1", "--fused-only", *(["--miniature"] if options.miniature else [])]
    sizes = ["-prompt", "16", "-tokens", "8"] if options.miniature else []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as beside:
        # The export leaves the device idle.
        path, benched = options.model or Path(folder) / "model.onnx", beside.submit(bench, options, workload)
        if not path.exists():
            export(model, path)
        built_in = benched.result()["results"][0]["fused_us"] / 1000
        ours = json.loads(subprocess.run([options.timer, *sizes, options.platform, path], stdout=subprocess.PIPE, check=True).stdout)
    lengths = [ours[form]["length"] for form in FORMS]
    theirs, exact = (logits_after(model.to(device, dtype), ours["tokens"], lengths) for dtype in (torch.float16, torch.float32))

    print(f"{'':42} {'ms a token':>10} {'ratio':>8} {'error over PyTorch':>19}")
    print(f"{'Built in, replayed':42} {built_in:10.3f}")
    close, means = True, {form: statistics.mean(ours[form]["times"]) for form in FORMS}
    for i, (form, label) in enumerate(FORMS.items()):
        logits = torch.frombuffer(bytearray(base64.b64decode(ours[form]["logits"])), dtype=torch.float16)
        error = Errors.of(form, logits, theirs[i], exact[i]).ratio()
        print(f"{label:42} {means[form]:10.3f} {means[form] / built_in:8.2f} {error:19.2f}")
        close &= error <= ALLOWED_RATIO
    fast = means["queued"] <= MOST_RATIO * built_in
    print(f"Speed: {'ok' if fast else 'MISSED'}. Logits: {'ok' if close else 'FAILED'}")
    return 0 if fast and close else 1


if __name__ == "__main__":
    sys.exit(main())
