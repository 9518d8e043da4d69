"""The way back: gradients beside PyTorch's, and Grad-CAM beside a pytorch-grad-cam script.

usage: explain.py [gradient | gradcam | clicks]...
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    CACHE,
    PROGRAM,
    ROOT,
    THREADS,
    TORCH_PYTHON,
    check,
    heading,
    race,
    race_commands,
    row,
    start,
)
from networks import exported, random_input

PHOTO = ROOT / "examples/cat.jpg"
SHAPE = (1, 3, 224, 224)


def ours(path: Path, method: str, options: dict[str, Any]) -> Callable[[], Any]:
    import cnnscope

    model, x = cnnscope.load(path), random_input(SHAPE)
    return lambda: model.explain(x, method, threads=THREADS, **options).values


def pytorch(name: str, fold: bool) -> Callable[[], Any]:
    """Channels last, with frozen weights. `fold` also merges each normalisation into its kernel."""
    import torch
    from export_networks import healthy_network
    from torch.fx.experimental.optimization import fuse

    torch.set_num_threads(THREADS)
    network = fuse(healthy_network(name)) if fold else healthy_network(name)
    network = network.requires_grad_(False).to(memory_format=torch.channels_last)
    x = torch.from_numpy(random_input(SHAPE)).contiguous(memory_format=torch.channels_last)
    x.requires_grad_()
    return lambda: torch.autograd.grad(network(x).max(), x)[0].numpy()


def gradient() -> None:
    heading(
        "Forward pass and input gradient, warm (ms)",
        "network",
        "cnnscope",
        "PyTorch",
        "PyTorch, folded",
        "ratio",
    )
    with ExitStack() as stack:
        sides = {"ours": start(stack)} | {
            n: start(stack, TORCH_PYTHON) for n in ("plain", "folded")
        }
        for path in exported(["vgg16", "resnet50"]):
            got = sides["ours"].set_up("explain.ours", path, "gradient", {})[""]
            for peer in ("plain", "folded"):
                want = sides[peer].set_up("explain.pytorch", path.stem, peer == "folded")[""]
                # A tie at a ReLU may fall either way, so the direction is what must agree.
                cosine = np.dot(got, want) / np.linalg.norm(got) / np.linalg.norm(want)
                assert cosine > 0.9999, f"{path.stem}: the cosine is {cosine}"
            own, *peers = (1e3 * time for time in race(sides).values())
            row(path.stem, own, *peers, min(peers) / own)


def gradcam() -> None:
    heading("Grad-CAM, as a whole process (ms)", "network", "cnnscope", "pytorch-grad-cam", "ratio")
    (model,) = exported(["resnet50"])
    weights = CACHE / "resnet50.pt"
    if not weights.exists():
        code = "import export_networks as e, sys, torch\n"
        code += "torch.save(e.healthy_network('resnet50').state_dict(), sys.argv[1])"
        subprocess.run([TORCH_PYTHON, "-c", code, weights], cwd=ROOT / "bench", check=True)
    as_the_script = ["--preprocess", "torch", "--resize", "bilinear"]
    command = [PROGRAM, "explain", model, PHOTO, *as_the_script, "--threads", THREADS]
    script = [TORCH_PYTHON, ROOT / "bench/peers/usual_grad_cam.py", weights, PHOTO]
    with tempfile.TemporaryDirectory() as temporary:
        a, b = Path(temporary, "ours.npy"), Path(temporary, "script.npy")
        for words in ([*command, "-o", a], [*script, b]):
            subprocess.run(list(map(str, words)), check=True, capture_output=True)
        check({"map": np.load(a)}, {"map": np.load(b)})
        commands = {
            "ours": [*command, "-o", a.with_suffix(".png")],
            "script": [*script, b.with_suffix(".png")],
        }
        own, peer = (1e3 * time for time in race_commands(commands).values())
    row(model.stem, own, peer, peer / own)


def clicks() -> None:
    heading("One explanation on ResNet-50, warm (ms)", "method", "cnnscope")
    (model,) = exported(["resnet50"])
    unit = {"layer": "/layer4/layer4.2/relu_2/Relu_output_0", "channel": 0}
    with ExitStack() as stack:
        side = start(stack)
        for method, options in (("gradcam", {}), ("deconvnet", unit), ("guided", unit)):
            side.set_up("explain.ours", model, method, options)
            row(method, 1e3 * race({method: side})[method])


if __name__ == "__main__":
    parts = {"gradient": gradient, "gradcam": gradcam, "clicks": clicks}
    for part in sys.argv[1:] or parts:
        parts[part]()
