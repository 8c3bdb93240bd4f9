"""Small models with random weights, through each of ONNX Runtime's quantisers."""

from collections.abc import Callable
from pathlib import Path

import torch
import torchvision
import transformers
from cases import SPREAD, Face, Inputs, export, record, reference
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch import nn

Quantiser = Callable[[Path, Path, Inputs], None]
SIZES = {"vocab_size": 256, "hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 2}


class Sample(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, inputs: Inputs) -> None:
        self.left = [{name: tensor.numpy() for name, tensor in inputs.items()}]

    def get_next(self) -> object:
        return self.left.pop() if self.left else None


def dynamic(floats: Path, codes: Path, _: Inputs) -> None:
    quantization.quantize_dynamic(floats, codes, weight_type=quantization.QuantType.QUInt8)


def qdq(floats: Path, codes: Path, inputs: Inputs) -> None:
    quantization.quantize_static(floats, codes, Sample(inputs))


def qoperator(floats: Path, codes: Path, inputs: Inputs) -> None:
    # Without the reduced range, ONNX Runtime's own sums saturate on some processors.
    form, unsigned = quantization.QuantFormat.QOperator, quantization.QuantType.QUInt8
    quantization.quantize_static(floats, codes, Sample(inputs), form, activation_type=unsigned, reduce_range=True)


def four_bits(floats: Path, codes: Path, _: Inputs) -> None:
    quantiser = MatMulNBitsQuantizer(str(floats), block_size=32)
    quantiser.process()
    quantiser.model.save_model_to_file(str(codes))


def write_cases(folder: Path, model: nn.Module, inputs: Inputs, *quantisers: Quantiser) -> None:
    export(folder / "float", model, inputs, ["y"])
    (exact,) = record(folder / "float", inputs)
    for quantise in quantisers:
        case = folder / quantise.__name__
        case.mkdir()
        quantise(folder / "float" / "model.onnx", case / "model.onnx", inputs)
        # A last bit can move an activation to the next code, which moves others. That may do as much as all the rounding does.
        theirs = torch.from_numpy(reference(case).run(None, Sample(inputs).get_next())[0])
        record(case, inputs, spread=SPREAD if quantise is four_bits else float((theirs - exact).abs().max() / theirs.abs().max()))


def tokens() -> Inputs:
    return {"input_ids": torch.randint(256, (2, 48)), "attention_mask": (torch.arange(48) < torch.tensor([[48], [40]])).long()}


def bert_quantised(folder: Path) -> None:
    model, inputs = transformers.BertModel(transformers.BertConfig(**SIZES, attn_implementation="eager")), tokens()
    write_cases(folder, Face(model, list(inputs), ["last_hidden_state"]), inputs, dynamic, qdq, qoperator, four_bits)


def llama_quantised(folder: Path) -> None:
    config = transformers.LlamaConfig(**SIZES, num_key_value_heads=1, attn_implementation="eager")
    model, inputs = transformers.LlamaForCausalLM(config), tokens()
    write_cases(folder, Face(model, list(inputs), ["logits"], use_cache=False), inputs, dynamic, qdq, qoperator, four_bits)


def resnet_quantised(folder: Path) -> None:
    model, images = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [2, 1, 1, 1]), torch.randn(2, 3, 64, 64)
    model.layer3, model.layer4, model.fc = nn.Identity(), nn.Identity(), nn.Linear(512, 100)
    torch.optim.swa_utils.update_bn([images], model)
    write_cases(folder, model, {"x": images}, dynamic, qdq, qoperator)
