"""`predict` on 1,000 JPEG files, beside batched scripts that decode on their own threads.

usage: predict.py [NETWORK]...
"""

import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from harness import THREADS, heading, row, start
from networks import exported
from peers.scan_scripts import decoded, listing
from scan import fastest, save_pictures

PICTURES = 1000


def ours(folder: Path, threads: int, path: Path) -> Callable[[], Any]:
    import cnnscope

    model = cnnscope.load(path)
    options: Any = {"preprocess": "unit", "threads": threads}
    return lambda: [each.classes[0].probability for each in model.predict(folder, **options)]


def script(folder: Path, threads: int, batch: int, path: Path, runtime: str) -> Callable[[], Any]:
    """Each thread decodes and runs whole batches, which is quicker than sharing each layer."""
    import onnx

    model = onnx.load(path)
    del model.graph.value_info[:]
    for end in (model.graph.input[0], model.graph.output[0]):
        end.type.tensor_type.shape.dim[0].dim_value = batch
    own = threading.local()
    if runtime == "OpenVINO":
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        import openvino

        core = openvino.Core()
        settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": threads}
        settings |= {"INFERENCE_PRECISION_HINT": "f32"}  # type: ignore[dict-item]
        compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", settings)
    else:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    paths, _ = listing(folder)

    def read(first: int) -> Any:
        pixels = np.stack([decoded(path) for path in paths[first : first + batch]])
        fed = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255
        if runtime == "OpenVINO":
            if not hasattr(own, "request"):
                own.request = compiled.create_infer_request()
            logits = own.request.infer(fed)[0]
        else:
            logits = session.run(None, {session.get_inputs()[0].name: fed})[0]
        return 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)

    def predict() -> Any:
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(read, range(0, len(paths), batch))))

    return predict


def main(scratch: Path, names: list[str]) -> None:
    heading(
        "500×375 JPEG files (pictures a second)", "network", "cnnscope", "script", "in", "ratio"
    )
    # At the model's size the resizers cannot differ, so the results can be compared.
    trial = save_pictures(scratch / "trial", 32, (224, 224))
    photos = save_pictures(scratch / "photos", PICTURES, (500, 375))
    for model in exported(names):
        with ExitStack() as stack:
            own = start(stack)
            expected = own.set_up("predict.ours", trial, THREADS, model)
            settings = [
                (n, model, name) for n in (1, 4, 8) for name in ("ONNX Runtime", "OpenVINO")
            ]
            peer, best = fastest(stack, sys.executable, "predict.script", settings, trial, expected)
            own.set_up("predict.ours", photos, THREADS, model)
            peer.set_up("predict.script", photos, THREADS, *best)
            a, b = (float(np.median(side.time(5, warm_up=False))) for side in (own, peer))
        row(model.stem, PICTURES / a, PICTURES / b, best[-1], b / a)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), sys.argv[1:] or ["mobilenet_v2", "resnet50"])
