"""Exports a vision transformer, with pytorch-grad-cam's maps and PyTorch's attention weights.

Usage: python torch_transformers.py PICTURE FOLDER NAME...
"""

import sys
from pathlib import Path

# By name: the input's size, the module whose maps are weighed, the tokens before the patches, and
# the exporter. Networks without a slash in their name have random weights.
CASES = {
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k": ((224, 224), "blocks.11.norm1", 1, "dynamo"),
    "deit_tiny_distilled_patch16_224": ((160, 224), "blocks.11.norm1", 2, "torchscript"),
    "vit_little_patch16_reg4_gap_256": ((128, 96), "blocks.13.norm1", 4, "torchscript"),
    "swin_tiny_patch4_window7_224": ((224, 224), "layers.2.blocks.1.attn.qkv", 0, "dynamo"),
    "mobilevit_xxs": ((256, 192), "stages.3.1.transformer.1.norm1", 0, "torchscript"),
    "google/vit-base-patch16-224": ((224, 224), "net.vit.layers.11.layernorm_before", 1, "dynamo"),
    "facebook/dinov2-small": ((224, 280), "net.encoder.layer.11.norm1", 1, "dynamo"),
}


def file_name(name):
    return name.replace("/", "_")


def network_of(name, size):
    import timm
    import torch
    import transformers

    if not name.startswith(("google/", "facebook/")):
        sized = {} if "mobilevit" in name else {"img_size": size}
        network = timm.create_model(name.removeprefix("timm/"), pretrained="/" in name, **sized)
        return network.eval()

    class Plain(torch.nn.Module):
        def __init__(self, net):
            super().__init__()
            self.net = net

        def forward(self, x):
            return self.net(x)[0 if "google" in name else 1]

    kind = "AutoModelForImageClassification" if "google" in name else "AutoModel"
    return Plain(getattr(transformers, kind).from_pretrained(name)).eval()


def as_maps(name, size, extra):
    """The reshape that a user of pytorch-grad-cam has to write."""
    height, width = size

    def tokens(x):
        patch = 14 if "dinov2" in name else 16
        return x[:, extra:].reshape(1, height // patch, width // patch, -1).permute(0, 3, 1, 2)

    def shifted_windows(x):
        grid = x.reshape(2, 2, 7, 7, -1).permute(4, 0, 2, 1, 3).reshape(1, -1, 14, 14)
        return grid.roll((3, 3), (2, 3))

    def unfolded(x):
        grid = x.reshape(2, 2, height // 32, width // 32, -1).permute(4, 2, 0, 3, 1)
        return grid.reshape(1, -1, height // 16, width // 16)

    return shifted_windows if "swin" in name else unfolded if "mobilevit" in name else tokens


def attention_weights(network, x):
    """What each scaled_dot_product_attention computes inside, in order."""
    import torch

    found = []

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = kwargs or {}
            if function is torch.nn.functional.scaled_dot_product_attention:
                query, key = args[:2]
                scores = query @ key.mT * (kwargs.get("scale") or query.shape[-1] ** -0.5)
                found.append(scores.softmax(-1).numpy())
            result = function(*args, **kwargs)
            if function in (torch.Tensor.softmax, torch.nn.functional.softmax):
                found.append(result.numpy())
            return result

    with torch.no_grad(), Recorder():
        network(x)
    return found


def export(name, picture, folder):
    import numpy as np
    import torch
    from PIL import Image
    from pytorch_grad_cam import GradCAM, HiResCAM

    size, module, extra, exporter = CASES[name]
    torch.manual_seed(0)
    network = network_of(name, size)
    pixels = np.asarray(Image.open(picture).convert("RGB").resize(size[::-1]), np.float32)
    x = torch.from_numpy(pixels.transpose(2, 0, 1)[None] / 127.5 - 1).contiguous()
    stem = str(Path(folder) / file_name(name))
    torch.onnx.export(network, (x,), stem + ".onnx", dynamo=exporter == "dynamo", verbose=False)

    found = {"x": x.numpy(), "class": int(network(x).argmax())}
    found |= {f"attention{i}": each for i, each in enumerate(attention_weights(network, x))}
    layer = network.get_submodule(module)
    for method in (GradCAM, HiResCAM):
        with method(network, [layer], reshape_transform=as_maps(name, size, extra)) as cam:
            cam(x, None)
            maps = cam.activations_and_grads.activations[0].numpy()
            slopes = cam.activations_and_grads.gradients[0].numpy()
            raw = cam.get_cam_image(x, layer, None, maps, slopes, False)
        found[method.__name__.lower()] = raw.clip(0)
    np.savez(stem + ".npz", **found)


if __name__ == "__main__":
    for each in sys.argv[3:]:
        export(each, *sys.argv[1:3])
