"""Exports whole families of networks as .pt2, each with its forward hooks' values.

usage: pt2_families.py FOLDER [NAME...]

It needs PyTorch, so test_pt2_torch.py runs it in another interpreter.
"""

import sys
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from pt2_export import export_with_hooks, trained_looking


def vision(name, size=64, **options):
    return lambda: torchvision.models.get_model(name, **options), size


def segmenter(name):
    return vision(name, weights_backbone=None, aux_loss=True)


def from_timm(name, size=64, **options):
    return lambda: timm.create_model(name, **options), size


def hugging(name, size=64, **options):
    kind = getattr(transformers, name)
    return lambda: kind(kind.config_class(**options)), size


TINY_VIT = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3, "image_size": 64}
TINY_RESNET = {"depths": [1] * 4, "hidden_sizes": [16, 32, 48, 64], "embedding_size": 16}
FAMILIES = {
    "alexnet": vision("alexnet", 96),
    "convnext": from_timm("convnextv2_atto"),
    "densenet": vision("densenet121"),
    "efficientnet": from_timm("tf_efficientnet_b0", 67),
    "googlenet": vision("googlenet", init_weights=False, transform_input=True),
    "mobilenet_v3": vision("mobilenet_v3_small"),
    "nfnet": from_timm("test_nfnet"),
    "regnet": vision("regnet_y_400mf"),
    "resnest": from_timm("resnest14d"),
    "resnet": vision("resnet18"),
    "shufflenet": vision("shufflenet_v2_x0_5"),
    "squeezenet": vision("squeezenet1_1", 70),
    "ghostnet": from_timm("ghostnetv2_100"),
    "mixer": from_timm("mixer_s32_224", img_size=64),
    "poolformer": from_timm("poolformer_s12"),
    "deit": from_timm("deit_tiny_distilled_patch16_224", img_size=64, depth=2),
    "eva": from_timm("eva02_tiny_patch14_224", 56, img_size=56, depth=2),
    "levit": from_timm("levit_128s", img_size=64),
    "maxvit": from_timm("maxvit_rmlp_pico_rw_256", img_size=64),
    "mobilevit": from_timm("mobilevit_xxs", 96),
    "swin": vision("swin_v2_t"),
    "swin_timm": from_timm("swin_tiny_patch4_window7_224", 112, img_size=112, depths=(2, 2, 1, 1)),
    "vit": (lambda: torchvision.models.VisionTransformer(64, 16, 2, 3, 48, 96), 64),
    "deeplab": segmenter("deeplabv3_mobilenet_v3_large"),
    "dinov2": hugging("Dinov2Model", 84, **TINY_VIT | {"image_size": 56}),
    "segformer": hugging("SegformerForSemanticSegmentation", depths=[1] * 4),
    "detr": hugging(
        "DetrForObjectDetection",
        96,
        backbone_config=transformers.ResNetConfig(**TINY_RESNET, out_features=["stage4"]),
        encoder_layers=1,
        decoder_layers=2,
    ),
}
# These are also exported with an open batch and size, and run at another size.
OPEN_SIZES = {"resnet", "convnext", "deeplab", "dinov2", "segformer", "detr"}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in sys.argv[2:] or FAMILIES:
        torch.manual_seed(0)
        make, size = FAMILIES[name]
        module = trained_looking(make())
        export_with_hooks(module, torch.randn(1, 3, size, size), folder / name, decomposed=True)
        if name in OPEN_SIZES:
            example, other = torch.randn(2, 3, size, size + 32), torch.randn(1, 3, 98, 126)
            export_with_hooks(module, example, folder / f"{name}_open", run_on=other)
