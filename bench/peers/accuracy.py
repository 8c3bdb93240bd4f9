"""Check that the programs that `streamexec bench` times are as close to PyTorch's float32 as its own half precision is.

Both sides get the same weights and inputs. An error is the norm of the difference over that of the float32 result.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from command import EPILOG, add_command_flags, bench, torch_device
from method import GPT2_TRAINING, LANGUAGE, NETWORKS, TRAINING, Case
from saved import Saved, weights_of
from torch import Tensor, nn
from torch.nn import functional
from torch_language import Llama, gpt2_loss, new_gpt2
from torch_networks import backward, new_model
from torch_patterns import DTYPES

ALLOWED_RATIO = 2


@dataclass(frozen=True)
class Errors:
    name: str
    ours: float
    theirs: float

    @staticmethod
    def of(name: str, ours: Tensor, theirs: Tensor, exact: Tensor) -> "Errors":
        exact = exact.cpu().double()
        return Errors(name, *(float((side.cpu() - exact).norm() / exact.norm()) for side in (ours, theirs)))

    def ratio(self) -> float:
        """It is infinite where there is a NaN, so that such a tensor is the worst."""
        return self.ours / self.theirs if self.ours >= 0 and 0 < self.theirs < float("inf") else float("inf")


Sides = tuple[Tensor, Tensor, Tensor]


def together(name: str, triples: list[Sides]) -> Errors:
    return Errors.of(name, *(torch.cat([tensor.flatten() for tensor in side]) for side in zip(*triples, strict=True)))


def gradient_errors(gradients: dict[int, Sides]) -> list[Errors]:
    each = (Errors.of(f"worst gradient, weight/{i}", *triple) for i, triple in gradients.items())
    return [together("gradients", list(gradients.values())), max(each, key=Errors.ratio)]


def loss_errors(ours: Tensor, half_losses: Tensor, exact_losses: Tensor) -> Errors:
    """The samples' errors can cancel by luck in the one number that is the loss, so PyTorch's is their mean size."""
    loss = float(exact_losses.mean())
    return Errors("loss", abs(float(ours) - loss) / loss, float((half_losses - exact_losses).abs().mean()) / loss)


def inference(workload: str, saved: Saved, half: torch.dtype, device: str) -> list[Errors]:
    model, x = saved.load_into(new_model(workload)).to(device), saved["input/x"].to(device)
    exact = model(x.float())
    return [Errors.of("outputs", saved["output/y"], model.to(half)(x.to(half)), exact)]


def training(workload: str, saved: Saved, half: torch.dtype, device: str) -> list[Errors]:
    labels = saved["input/labels"].to(device, torch.int64)

    def step(dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
        model = saved.load_into(new_model(workload)).to(device)
        return backward(model, saved["input/x"].to(device, dtype), labels).float(), weights_of(model)

    (exact_logits, exact), (half_logits, theirs) = step(torch.float32), step(half)
    # The first step leaves the gradient in the momentum.
    gradients = {i: (saved[f"variable/{i}/moment"], theirs[i].grad, w.grad) for i, w in enumerate(exact) if w.requires_grad}
    statistics = [(saved[f"variable/{i}"], theirs[i], w) for i, w in enumerate(exact) if not w.requires_grad]

    exact_losses, half_losses = (functional.cross_entropy(logits, labels, reduction="none") for logits in (exact_logits, half_logits))
    return [
        Errors.of("logits", saved["output/y"], half_logits, exact_logits),
        loss_errors(saved["output/loss"], half_losses, exact_losses),
        *gradient_errors(gradients),
        together("running statistics", statistics),
    ]


def llama(case: Case, saved: Saved, device: str) -> list[Errors]:
    with torch.device(device):
        model = Llama(case)
    saved.repeat_into(model.weights())
    operands, ours = (saved["input/tokens"].to(device), model.last_positions), saved["output/y"]
    theirs = model(*operands)

    # Each part is in float32 only while it runs, since the whole would not fit beside the other work.
    def widen(module: nn.Module, *_: object) -> None:
        module.float()

    def narrow(module: nn.Module, *_: object) -> None:
        module.to(theirs.dtype)

    for part in (model.embedding, *model.layers, model.norm, model.head):
        part.register_forward_pre_hook(widen)
        part.register_forward_hook(narrow)
    if not torch.equal(saved["output/next"], ours.argmax(-1)):
        raise ValueError("the next tokens are not those with the best scores")
    return [Errors.of("logits", ours, theirs, model(*operands))]


def gpt2_training(case: Case, saved: Saved, device: str) -> list[Errors]:
    first_moment, at_once = 0.1, 4  # The first step leaves that share of the gradient in the moment.
    with torch.device(device):
        model = new_gpt2(case)
    tokens, labels = (saved[f"input/{name}"].to(device, torch.int64) for name in ("tokens", "labels"))

    def as_ours(of: Callable[[Tensor], Tensor]) -> list[Tensor]:
        return [of(w).mT if w.ndim == 2 and ".h." in name else of(w) for name, w in model.named_parameters()]

    def step(dtype: torch.dtype) -> tuple[Tensor, list[Tensor]]:
        model.zero_grad()
        losses = []
        for part in zip(tokens.split(at_once), labels.split(at_once), strict=True):
            with torch.enable_grad():
                losses.append(gpt2_loss(model, part[0], part[1], dtype, reduction="none"))
                (losses[-1].sum() / tokens.numel()).backward()
        return torch.cat(losses), as_ours(lambda w: w.grad.cpu())

    saved.repeat_into(as_ours(lambda w: w))
    (exact_losses, exact), (half_losses, theirs) = step(torch.float32), step(DTYPES[case.dtype])
    gradients = {i: (saved[f"variable/{i}/moment"] / first_moment, theirs[i], gradient) for i, gradient in enumerate(exact)}
    return [loss_errors(saved["output/y"], half_losses, exact_losses), *gradient_errors(gradients)]


def check(result: dict[str, Any], device: str) -> list[Errors]:
    """The result's tensors are in the file that it names under "saved"."""
    torch.backends.cudnn.allow_tf32 = False
    case, saved = Case.parse(result), Saved(result["saved"])
    with torch.no_grad():
        if case.workload.startswith(LANGUAGE):
            return (gpt2_training if case.workload.startswith(GPT2_TRAINING) else llama)(case, saved, device)
        return (training if case.workload == TRAINING else inference)(case.workload, saved, DTYPES[case.dtype], device)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog=EPILOG, allow_abbrev=False)
    add_command_flags(parser)
    options, rest = parser.parse_known_args()

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        results = bench(options, rest or ["--workload", ",".join(NETWORKS)], save_in=Path(folder))["results"]
        print(f"{'':66} {'ours':>9} {'PyTorch':>9} {'ratio':>6}")
        for result in results:
            workload, label = result["workload"], f"{result['workload']} {result['shape']} {result['dtype']}"
            if not (workload in NETWORKS or workload.startswith(LANGUAGE)) or result["dtype"] == "f32":
                parser.error(f"{label} cannot be checked: want one of {', '.join(NETWORKS + LANGUAGE)}, in f16 or bf16")
            for errors in check(result, torch_device(options)):
                close = errors.ratio() <= ALLOWED_RATIO
                print(
                    f"{label:36} {errors.name:29} {errors.ours:9.2e} {errors.theirs:9.2e} {errors.ratio():6.2f}  {'ok' if close else 'FAILED'}"
                )
                passed &= close
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
