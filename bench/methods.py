"""The methods that take many passes, beside Captum, pytorch-grad-cam and a loop for RISE.

usage: methods.py [METHOD:NETWORK]...
"""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from harness import THREADS, TORCH_PYTHON, check, heading, row, start
from networks import exported, random_input

SHAPE = (1, 3, 224, 224)
# The module that gives each network's last maps.
LAST_MAPS = {"resnet18": "layer4", "resnet50": "layer4", "vgg16": "features.29"}
CASES = [
    "occlusion:resnet50",
    "occlusion:vgg16",
    "ablationcam:resnet50",
    "scorecam:resnet18",
    "rise:resnet50",
    "integrated:resnet50",
    "gradcam++:resnet50",
    "eigencam:resnet50",
]


def masks() -> Any:
    cells = np.random.default_rng(0).integers(0, 2, (200, 7, 7))
    return np.kron(cells, np.ones((32, 32))).astype(np.float32)


def ours(path: Path, method: str) -> Callable[[], Any]:
    import cnnscope

    model, x = cnnscope.load(path), random_input(SHAPE)
    options: dict[str, Any] = {"rise_masks": masks()} if method == "rise" else {}
    return lambda: model.explain(x, method, threads=THREADS, **options).values


def peer(name: str, method: str) -> Callable[[], Any]:
    """Channels last, with frozen weights, at the batch size that takes least time a picture."""
    import torch
    from export_networks import healthy_network
    from peers.attribution import explain

    torch.set_num_threads(THREADS)
    network = healthy_network(name).requires_grad_(False).to(memory_format=torch.channels_last)
    x = torch.from_numpy(random_input(SHAPE)).contiguous(memory_format=torch.channels_last)

    def seconds_each(batch: int) -> float:
        many = x.expand(batch, -1, -1, -1).contiguous(memory_format=torch.channels_last)
        many.requires_grad_(method == "integrated")
        begin = time.perf_counter()
        scores = network(many).sum()
        if method == "integrated":
            scores.backward()
        return (time.perf_counter() - begin) / batch

    batch = min((1, 2, 4, 8, 16), key=lambda n: min(seconds_each(n), seconds_each(n)))
    layer, target, shown = network.get_submodule(LAST_MAPS[name]), int(network(x).argmax()), masks()
    return lambda: explain(network, layer, x, method, target, batch, shown)


def main(cases: list[str]) -> None:
    heading("Methods of many passes, warm (ms)", "method", "network", "cnnscope", "peer", "ratio")
    with ExitStack() as stack:
        sides = start(stack), start(stack, TORCH_PYTHON)
        for method, name in (case.split(":") for case in cases):
            got = sides[0].set_up("methods.ours", *exported([name]), method)
            want = sides[1].set_up("methods.peer", name, method)
            if method == "eigencam":
                first = np.array(want[""])
                want = {"": (first * np.sign(np.dot(first, got[""]))).clip(0)}
            # These are differences of logits, or sums over ReLUs whose ties fall either way.
            check(got, want, 2e-2)
            own, other = (1e3 * np.median(side.time(2, warm_up=False)) for side in sides)
            row(method, name, float(own), float(other), float(other / own))


if __name__ == "__main__":
    main(sys.argv[1:] or CASES)
