"""Write models as cases in the layout of ONNX's test data, with ONNX Runtime's outputs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx.numpy_helper
import onnxruntime
import torch
from torch import Tensor, nn

Inputs = Mapping[str, Tensor]

# An element may differ by a thousandth of itself, as in ONNX's own cases, and by this part of the largest.
SPREAD = 2e-5


class Face(nn.Module):  # type: ignore[misc]
    """A model that takes some of its arguments by position, and returns some fields of its result."""

    def __init__(self, model: nn.Module, arguments: Sequence[str], fields: Sequence[str], **options: bool) -> None:
        super().__init__()
        self.model, self.arguments, self.fields, self.options = model, arguments, fields, options

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.arguments, inputs, strict=True)), **self.options)
        return tuple(result[field] for field in self.fields)


def export(
    folder: Path,
    model: nn.Module,
    inputs: Inputs,
    outputs: Sequence[str],
    axes: Mapping[str, Mapping[int, str]] | None = None,
    **options: Any,
) -> None:
    """Write model.onnx. axes names the dimensions of the inputs that may vary."""
    folder.mkdir(parents=True, exist_ok=True)
    options = {"dynamo": False, "opset_version": 18, "input_names": list(inputs), "output_names": list(outputs)} | options
    if axes and options["dynamo"]:
        options["dynamic_shapes"] = (tuple(axes.get(name) for name in inputs),)
    elif axes:
        options["dynamic_axes"] = axes
    torch.onnx.export(model.eval(), tuple(inputs.values()), folder / "model.onnx", verbose=False, **options)


def reference(folder: Path) -> Any:
    """A session of ONNX Runtime that runs each node as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


def record(folder: Path, *data_sets: Inputs, spread: float = SPREAD) -> list[Tensor]:
    """Write each set of inputs with ONNX Runtime's outputs for it, and return the last outputs."""
    session = reference(folder)
    largest = 0.0
    for number, given in enumerate(data_sets):
        inputs = {port.name: given[port.name].numpy() for port in session.get_inputs()}
        outputs = session.run(None, inputs)
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, arrays in ("input", inputs.values()), ("output", outputs):
            for i, array in enumerate(arrays):
                (data / f"{kind}_{i}.pb").write_bytes(onnx.numpy_helper.from_array(array).SerializeToString())
        largest = max(largest, float(np.abs(outputs[0]).max()))
    write_json(folder / "data.json", rtol=1e-3, atol=spread * largest)
    return [torch.from_numpy(array) for array in outputs]


def write_json(path: Path, **fields: object) -> None:
    path.write_text(json.dumps(fields), encoding="utf-8")
