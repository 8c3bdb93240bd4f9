"""ResNet-50 in int8, as ONNX Runtime's static quantiser writes it."""

import contextlib
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import torchvision
from onnxruntime import quantization
from torch import Tensor

# ONNX Runtime runs on the processor, so only the first images of the batch are compared.
COMPARED = 8


class Images(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Tensor) -> None:
        self.left = [{"x": image[None].numpy()} for image in images]

    def get_next(self) -> object:
        return self.left.pop() if self.left else None


def export(batch: int, folder: Path) -> None:
    """Write the files of zoo.export. Theirs is ONNX Runtime's result from the same codes."""
    torch.manual_seed(0)
    model, images = torchvision.models.resnet50(), torch.randn(batch, 3, 224, 224)
    first, floats, codes = images[:COMPARED], folder / "float.onnx", folder / "model.onnx"
    with contextlib.redirect_stdout(sys.stderr), torch.no_grad():
        # Without these scales and statistics, random weights would magnify each rounding until any result passed.
        for name, scale in model.named_parameters():
            if name.endswith("bn3.weight"):
                scale.fill_(0.25)
        torch.optim.swa_utils.update_bn([first], model)
        exact = model.eval()(first)
        any_batch = {"x": {0: "batch"}, "y": {0: "batch"}}
        torch.onnx.export(model, (first,), floats, input_names=["x"], output_names=["y"], dynamic_axes=any_batch, dynamo=False)
        quantization.quantize_static(floats, codes, Images(first), per_channel=True)
    np.savez(folder / "inputs.npz", x=images)
    np.savez(folder / "expected.npz", exact=exact, theirs=onnxruntime.InferenceSession(codes).run(None, {"x": first.numpy()})[0])
