"""Models of images. Each is shown a photograph of Grace Hopper."""

from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
import transformers
from cases import Face, export, record, write_json
from matplotlib.cbook import get_sample_data
from PIL import Image
from torch import Tensor


def photograph(size: int) -> Tensor:
    """The middle square, normalised as for ImageNet."""
    return timm.data.create_transform(size)(Image.open(get_sample_data("grace_hopper.jpg")))[None]


def resnet18(folder: Path) -> None:
    model, inputs = timm.create_model("resnet18.a1_in1k", pretrained=True), {"pixels": photograph(224)}
    export(folder, model, inputs, ["logits"], {"pixels": {0: "batch"}})
    record(folder, inputs)
    write_json(folder / "pytorch.json", classes=model(inputs["pixels"])[0].topk(5).indices.tolist())


def image_case(folder: Path, model: Any, size: int, fields: list[str]) -> None:
    inputs = {"pixel_values": photograph(size)}
    export(folder, Face(model, list(inputs), fields), inputs, fields, dynamo=True)
    record(folder, inputs)


def detr(folder: Path) -> None:
    image_case(folder, transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"), 480, ["pred_boxes", "logits"])


def dinov2(folder: Path) -> None:
    image_case(folder, transformers.AutoModel.from_pretrained("facebook/dinov2-small"), 224, ["last_hidden_state"])


def sam(folder: Path) -> None:
    """Random weights, in layers of both kinds: with windows, and with global attention."""
    config = transformers.SamVisionConfig(image_size=320, num_hidden_layers=3, global_attn_indexes=[2], initializer_range=0.02)
    model = transformers.SamVisionModel(config)
    for name, parameter in model.named_parameters():
        if "pos" in name:  # They start as zeros, which would hide a wrong index.
            parameter.normal_(std=0.1)
    image_case(folder, model, 320, ["last_hidden_state"])


def calibrated(model: Any, pixels: Tensor) -> Any:
    """Give the normalisations among random weights an image's statistics. Otherwise every box would score alike."""
    for module in model.eval().modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train().momentum = 1
    model(pixels)
    return model


def rtdetr(folder: Path) -> None:
    """Random weights."""
    config = transformers.RTDetrConfig(decoder_layers=2, num_queries=30, freeze_backbone_batch_norms=False)
    model = calibrated(transformers.RTDetrForObjectDetection(config), photograph(256))
    # Where two convolutions of one input have no bias, onnxscript 0.5.6 makes them share one, though their widths differ.
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d) and module.bias is None:
            module.bias = torch.nn.Parameter(torch.randn(module.out_channels) / 100)
    image_case(folder, model, 256, ["pred_boxes", "logits"])


def detector_case(folder: Path, model: Any, size: int, outputs: list[str]) -> None:
    """One of torchvision's detectors, on a square image and on a wide one."""
    pixels = photograph(size).sigmoid()
    export(folder, calibrated(model, pixels), {"pixels": pixels}, outputs, {"pixels": {2: "height", 3: "width"}})
    boxes, *_ = record(folder, {"pixels": pixels}, {"pixels": pixels[:, :, : size * 3 // 4]})
    assert len(boxes) > 0, "the case would test nothing"


def faster_rcnn(folder: Path) -> None:
    """Random weights."""
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=5)
    detector_case(folder, model, 320, ["boxes", "labels", "scores"])


def retinanet(folder: Path) -> None:
    """Random weights, on a ResNet-18 with a narrow pyramid."""
    layers = {"layer2": "0", "layer3": "1", "layer4": "2"}
    top = torchvision.ops.feature_pyramid_network.LastLevelP6P7(32, 32)
    backbone = torchvision.models.detection.backbone_utils.BackboneWithFPN(torchvision.models.resnet18(), layers, [128, 256, 512], 32, top)
    model = torchvision.models.detection.RetinaNet(backbone, 5, min_size=96, max_size=128, detections_per_img=30, topk_candidates=100)
    # As they start, the heads give every box the same score, which is below the threshold.
    for module in model.head.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
    detector_case(folder, model, 96, ["boxes", "scores", "labels"])
