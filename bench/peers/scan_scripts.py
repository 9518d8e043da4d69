"""A scan as quickly as a script can do it: batches, decoding ahead, and whole-array reductions.

Both keep each channel's sums, zeros, class sums and top 9 with their positions. Neither does the
work behind cnnscope's findings.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

SIDE = 224
TOP = 9
RECTIFIERS = ("Relu", "Clip")


def listing(folder: Path) -> tuple[list[Path], Any]:
    paths = sorted(folder.glob("*/*.jpg"))
    return paths, np.unique([path.parent.name for path in paths], return_inverse=True)[1]


def decoded(path: Path) -> Any:
    return np.array(Image.open(path).convert("RGB").resize((SIDE, SIDE), Image.BILINEAR))


class Tally:
    """Takes each batch as five (pictures, channels) arrays, with all layers side by side."""

    def __init__(self, labels: Any) -> None:
        self.labels, self.done = labels, 0

    def add(self, means: Any, squares: Any, fired: Any, peaks: Any, places: Any) -> None:
        count, channels = means.shape
        if self.done == 0:
            self.sums = np.zeros((3, channels))
            self.by_class = np.zeros((self.labels.max() + 1, channels))
            self.top = np.full((3, TOP, channels), -np.inf, np.float32)
        self.sums += [part.sum(0, dtype=np.float64) for part in (means, squares, fired)]
        every = np.arange(channels)
        for i in range(count):
            self.by_class[self.labels[self.done]] += means[i]
            worst = self.top[0].argmin(0)
            (won,) = np.nonzero(peaks[i] > self.top[0, worst, every])
            self.top[:, worst[won], won] = (
                peaks[i, won],
                np.full(len(won), self.done),
                places[i, won],
            )
            self.done += 1

    def result(self) -> dict[str, Any]:
        mean, squares, fired = self.sums / self.done
        top = -np.sort(-self.top[0].T)
        return {"mean": mean, "variance": squares - mean**2, "sparsity": 1 - fired, "top": top}


def with_torch(
    folder: Path, threads: int, batch: int, path: Path, workers: int
) -> Callable[[], Any]:
    import torch
    from export_networks import healthy_network
    from torch.nn.utils.fusion import fuse_conv_bn_eval

    torch.set_num_threads(threads)
    network = healthy_network(path.stem)
    for block in list(network.modules()):
        names = [name for name, _ in block.named_children()]
        for conv, norm in pairwise(names):
            if isinstance(getattr(block, norm), torch.nn.BatchNorm2d):
                setattr(block, conv, fuse_conv_bn_eval(getattr(block, conv), getattr(block, norm)))
                setattr(block, norm, torch.nn.Identity())
    network.avgpool = network.fc = torch.nn.Identity()
    network = network.to(memory_format=torch.channels_last)
    readings: list[tuple[Any, ...]] = []

    def hook(module: Any, inputs: Any, maps: Any) -> None:
        count, channels, height, width = maps.shape
        rows = maps.permute(0, 2, 3, 1).reshape(count, -1, channels)
        # With channels last, pooling finds the peaks several times sooner than `max` does.
        peaks, places = torch.nn.functional.max_pool2d(maps, (height, width), return_indices=True)
        shares = (rows.mean(1), rows.square().mean(1), rows.sign().mean(1))
        readings.append((*shares, peaks.flatten(1), places.flatten(1)))

    for module in network.modules():
        if isinstance(module, torch.nn.ReLU | torch.nn.ReLU6):
            module.register_forward_hook(hook)
    paths, labels = listing(folder)

    class Pictures:
        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, i: int) -> Any:
            return decoded(paths[i])

    forked = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    loader = torch.utils.data.DataLoader(Pictures(), batch, num_workers=workers, **forked)

    def scan() -> Any:
        tally = Tally(labels)
        for pixels in loader:
            readings.clear()
            with torch.inference_mode():
                network(pixels.permute(0, 3, 1, 2) / 255)
            tally.add(*(torch.cat(parts, 1).numpy() for parts in zip(*readings, strict=True)))
        return tally.result()

    return scan


def _batched_model(path: Path, reduces: bool) -> bytes:
    """The network up to its last rectifier, for any batch. It gives each, or its reductions."""
    import onnx
    from onnx.helper import make_node

    model = onnx.load(path)
    graph = model.graph
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    while graph.node[-1].op_type not in RECTIFIERS:
        graph.node.pop()
    outputs = layers = [node.output[0] for node in graph.node if node.op_type in RECTIFIERS]
    if reduces:
        graph.initializer.append(onnx.numpy_helper.from_array(np.array([0, 0, -1]), "rows"))
        for name in layers:
            graph.node.extend(
                [
                    make_node("GlobalAveragePool", [name], [f"{name}/mean"]),
                    make_node("Mul", [name, name], [f"{name}/squared"]),
                    make_node("GlobalAveragePool", [f"{name}/squared"], [f"{name}/squares"]),
                    make_node("Reshape", [name, "rows"], [f"{name}/rows"]),
                    make_node("Sign", [f"{name}/rows"], [f"{name}/signs"]),
                    make_node("ReduceMean", [f"{name}/signs"], [f"{name}/fired"], axes=[2]),
                    make_node("GlobalMaxPool", [name], [f"{name}/peak"]),
                    make_node("ArgMax", [f"{name}/rows"], [f"{name}/place"], axis=2),
                ]
            )
        parts = ("mean", "squares", "fired", "peak", "place")
        outputs = [f"{name}/{part}" for name in layers for part in parts]
    del graph.output[:], graph.value_info[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    return bytes(model.SerializeToString())


def _reduced(maps: Any) -> tuple[Any, ...]:
    rows = maps.reshape(*maps.shape[:2], -1)
    share = np.full(rows.shape[2], 1 / rows.shape[2], np.float32)
    places = rows.argmax(2)
    peaks = np.take_along_axis(rows, places[..., None], 2)
    fired = (rows > 0).view(np.uint8).sum(2, dtype=np.uint16) * share[0]
    return (
        np.einsum("ncp->nc", rows) * share[0],
        np.vecdot(rows, rows) * share[0],
        fired,
        peaks,
        places,
    )


def with_onnx_runtime(
    folder: Path, threads: int, batch: int, path: Path, reduces: bool
) -> Callable[[], Any]:
    """Each thread takes whole batches, which is quicker than sharing each layer."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(_batched_model(path, reduces), options)
    paths, labels = listing(folder)

    def read(first: int) -> list[Any]:
        pixels = np.stack([decoded(path) for path in paths[first : first + batch]])
        fed = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255
        outputs = session.run(None, {session.get_inputs()[0].name: fed})
        if not reduces:
            outputs = [part for maps in outputs for part in _reduced(maps)]
        return [np.hstack([part.reshape(len(fed), -1) for part in outputs[i::5]]) for i in range(5)]

    def scan() -> Any:
        tally = Tally(labels)
        with ThreadPoolExecutor(threads) as pool:
            for readings in pool.map(read, range(0, len(paths), batch)):
                tally.add(*readings)
        return tally.result()

    return scan
