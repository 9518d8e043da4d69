"""Exports a PyTorch network, with what the peers' methods of many passes make of a picture.

Usage: python torch_methods.py NAME PICTURE FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import torch_exports

# By network, the module that gives its last maps.
LAST_MAPS = {
    torch_exports.PRETRAINED: "layer4",
    "mobilenet_v2": "features.18",
    "shufflenet_v2_x0_5": "conv5",
}
METHODS = ["gradcam++", "eigencam", "scorecam", "ablationcam", "integrated", "occlusion", "rise"]


def main(name, picture, folder):
    import torch
    from PIL import Image

    sys.path.append(str(Path(__file__).parents[2] / "bench"))
    from peers.attribution import explain

    trained = name == torch_exports.PRETRAINED
    network = (torch_exports.pretrained if trained else torch_exports.with_healthy_weights)(name)[0]
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((224, 224)), np.float32)
    x = torch.from_numpy((pixels.transpose(2, 0, 1)[None] - 115) / 58).contiguous()
    torch.onnx.export(network, (x,), Path(folder) / "model.onnx", dynamo=False)
    cells = np.random.default_rng(0).integers(0, 2, (40, 7, 7))
    masks = np.float32(np.kron(cells, np.ones((32, 32))))
    layer, top = network.get_submodule(LAST_MAPS[name]), int(network(x).argmax())
    found = {method: explain(network, layer, x, method, top, 8, masks) for method in METHODS}
    found["exact"] = explain(network.double(), layer, x.double(), "integrated", top, 8)
    np.savez(Path(folder) / "references.npz", x=x.numpy(), masks=masks, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
