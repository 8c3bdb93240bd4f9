"""Time the tokens of an exported Llama 1B whose cache is tied, beside the built-in one.

Build its other half with `go build ./bench/peers/generation`.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers
from command import add_command_flags, bench
from zoo import NextToken, Zoo

MOST_RATIO = 1.1


def export(miniature: bool, path: Path) -> None:
    config = Zoo(miniature).llama(16, use_cache=True)
    parts = [f"{layer}.{part}" for layer in range(config.num_hidden_layers) for part in ("key", "value")]
    past = [torch.randn(1, config.num_key_value_heads, 5, config.head_dim).half() for _ in parts]
    new = {1: "new"}
    with contextlib.redirect_stdout(sys.stderr), torch.no_grad():
        torch.onnx.export(
            NextToken(transformers.LlamaForCausalLM(config)).half().eval(),
            (torch.tensor([[7, 8, 9]]), torch.tensor([[5, 6, 7]]), *past),
            path,
            input_names=["input_ids", "position_ids", *(f"past_key_values.{part}" for part in parts)],
            output_names=["logits", *(f"present.{part}" for part in parts)],
            dynamic_shapes=(new, new, tuple({2: "past"} for _ in parts)),
            verbose=False,
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add_command_flags(parser)
    parser.add_argument("--timer", default="./generation", help="the path of the Go program")
    parser.add_argument("--miniature", action="store_true", help="take one small layer and few tokens")
    options = parser.parse_args()
    torch.manual_seed(0)
    sizes = ["-prompt", "16", "-tokens", "8"] if options.miniature else []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        export(options.miniature, path)
        ours = json.loads(subprocess.run([options.timer, *sizes, options.platform, path], stdout=subprocess.PIPE, check=True).stdout)
    workload = ["--workload", "llama-1b", "--batch", "1", *(["--miniature"] if options.miniature else [])]
    built_in = bench(options, workload)["results"][0]["fused_us"] / 1000
    waited = statistics.median(ours["tuned"])
    print(f"ms a token: {waited:.3f} waiting for each, {ours['queued']:.3f} queued, {built_in:.3f} built in")
    print(f"The first token took {ours['untuned'][0]:.0f} ms, and the second {ours['untuned'][1]:.1f}")
    print(f"{waited / built_in:.2f} times the built-in model's: {'ok' if waited <= MOST_RATIO * built_in else 'MISSED'}")
    return 0 if waited <= MOST_RATIO * built_in else 1


if __name__ == "__main__":
    sys.exit(main())
