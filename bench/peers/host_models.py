"""Export the models that host.py times, in float32 with random weights, to a folder."""

import argparse
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
import transformers
from torch import Tensor, nn

TOKENS = 128
Example = tuple[nn.Module, dict[str, Tensor]]


class Encoder(nn.Module):  # type: ignore[misc]
    """The shape of all-MiniLM-L6-v2."""

    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
        self.model = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


class Decoder(nn.Module):  # type: ignore[misc]
    """One token of GPT-2, with its cache as inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config())

    def forward(self, input_ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids=input_ids, past_key_values=cache, use_cache=True).logits
        return (logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)))


def classifier(name: str) -> Example:
    """Batch norm gets real statistics, without which the activations would fade to nothing."""
    model = torchvision.models.get_model(name)
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = None
    model(2 * torch.rand(2, 3, 224, 224) - 1)
    return model, {"x": torch.randn(1, 3, 224, 224)}


def minilm() -> Example:
    return Encoder(), {"input_ids": torch.randint(1000, (1, TOKENS)), "attention_mask": torch.ones(1, TOKENS, dtype=torch.int64)}


def gpt2() -> Example:
    past = {f"past{i}": torch.randn(1, 12, TOKENS, 64) for i in range(24)}
    return Decoder(), {"input_ids": torch.randint(1000, (1, 1)), **past}


MODELS: dict[str, Callable[[], Example]] = {
    "resnet18": lambda: classifier("resnet18"),
    "resnet50": lambda: classifier("resnet50"),
    "mobilenetv2": lambda: classifier("mobilenet_v2"),
    "minilm": minilm,
    "gpt2": gpt2,
}


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    # The exporter would merge or drop vectors that are all 0 or all 1, which no trained model has.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter += 0.02 * torch.randn_like(parameter)
    torch.onnx.export(model.eval(), tuple(inputs.values()), path, input_names=list(inputs), opset_version=18, dynamo=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", action="append", choices=list(MODELS), help="a model to export; all by default")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        for name in options.model or MODELS:
            export(name, options.folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
