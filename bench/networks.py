"""Whole networks, warm, through Python, beside ONNX Runtime and OpenVINO.

`of peak` is the arithmetic of direct convolution as a share of the machine's peak, which the
methods that multiply less can pass.

usage: networks.py [main | avx2 | quantised | loops | wide | published | NAME | FILE]...
"""

import platform
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from harness import (
    CACHE,
    PROGRAM,
    ROOT,
    THREADS,
    TORCH_PYTHON,
    check,
    geometric_mean,
    heading,
    machine_limits,
    race,
    row,
    start,
)

LARGE = ["vgg16_convolutions", "resnet50"]
NARROW = ["mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0", "yolox_nano"]
TRANSFORMERS = ["vit_small", "swin_tiny", "mobilevit_small"]
TEN = [*LARGE, *NARROW, "convnext_tiny", *TRANSFORMERS]
WIDE = [
    *("resnet18", "unet", "densenet121", "inception_v3", "resnext50"),
    *("shufflenet_v2", "unet_3d", "unet_odd_sizes", "resnet18_batch_32", "unet_10x_pixels"),
    "resnet18_4_megapixels",
]


def exported(names: Sequence[str], suffix: str = ".onnx") -> list[Path]:
    CACHE.mkdir(exist_ok=True)
    paths = [Path(name) if "." in name else CACHE / f"{name}{suffix}" for name in names]
    if missing := [path.name for path in paths if not path.exists()]:
        script = Path(__file__).with_name("export_networks.py")
        subprocess.run([TORCH_PYTHON, "-W", "ignore", script, CACHE, *missing], check=True)
    return paths


def converted(paths: Sequence[Path]) -> list[Path]:
    """Each model as a file that the peers can read."""
    files = [path if path.suffix == ".onnx" else CACHE / f"{path.stem}.onnx" for path in paths]
    if missing := [path for path, file in zip(paths, files, strict=True) if not file.exists()]:
        script = Path(__file__).with_name("convert_keras.py")
        subprocess.run([sys.executable, script, CACHE, *missing], check=True, capture_output=True)
    return files


def random_input(shape: Sequence[int]) -> Any:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def quantised(name: str) -> str:
    """The network in 8 bits, as ONNX Runtime's own tool writes it."""
    from onnxruntime import InferenceSession, quantization

    (source,), path = exported([name]), CACHE / f"{name}_qdq.onnx"
    if not path.exists():
        (fed,) = InferenceSession(source).get_inputs()
        feeds = iter([{fed.name: random_input(fed.shape)}])
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, path, reader, per_channel=True, activation_type=unsigned
        )
    return str(path)


def with_outputs(path: Path, names: Sequence[str]) -> bytes:
    import onnx

    model = onnx.load(path)
    known = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in known)
    return bytes(model.SerializeToString())


def ours(path: Path, shape: Sequence[int], names: Sequence[str] | None) -> Callable[[], Any]:
    import cnnscope

    model, x = cnnscope.load(path), random_input(shape)
    return lambda: dict(model.run(x, names, threads=THREADS))


def onnx_session(path: Path, names: Sequence[str]) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(with_outputs(path, names), options)


def onnx_runtime(path: Path, shape: Sequence[int], names: Sequence[str]) -> Callable[[], Any]:
    session = onnx_session(path, names)
    feed = {session.get_inputs()[0].name: random_input(shape)}
    return lambda: dict(zip(names, session.run(names, feed), strict=True))


def open_vino(path: Path, shape: Sequence[int], names: Sequence[str]) -> Callable[[], Any]:
    # Importing the converter would send usage statistics, and only the runtime is needed.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(with_outputs(path, names))
    model.reshape(list(shape))
    settings = {
        "INFERENCE_NUM_THREADS": THREADS,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    compiled = core.compile_model(model, "CPU", settings)
    request, x = compiled.create_infer_request(), random_input(shape)
    labels = [min(set(names) & output.get_names(), default="") for output in compiled.outputs]

    def run() -> dict[str, Any]:
        results = request.infer([x], share_inputs=True, share_outputs=True)
        return dict(zip(labels, results.values(), strict=True))

    return run


def describe(path: Path) -> tuple[list[int], list[str], list[str]]:
    """The input's shape, with open extents filled in, every layer, and the outputs."""
    import cnnscope

    model = cnnscope.load(path)
    (declared,) = model.inputs.values()
    shape = [extent or (1 if axis == 0 else 320) for axis, extent in enumerate(declared)]
    layers = model.run(random_input(shape), threads=1)
    return shape, list(layers), layers.outputs


def multiply_adds(path: Path, shape: Sequence[int]) -> int:
    import cnnscope

    model = cnnscope.load(path)
    (declared,) = model.inputs.values()
    opened = [extent for extent, fixed in zip(shape[1:], declared[1:], strict=True) if not fixed]
    return int(model.summary(size=opened).macs)


def without_avx512() -> dict[str, str]:
    """The environment that holds a contender to AVX2."""
    library, source = CACHE / "hide_avx512.so", Path(__file__).with_name("hide_avx512.cpp")
    subprocess.run(["c++", "-shared", "-fPIC", "-o", library, source], check=True)
    return {"LD_PRELOAD": str(library)}


def count_loops(paths: Sequence[Path]) -> None:
    counts = (2, 16)
    columns = ("barriers", "smallest task, µs", "on one thread")
    titles = (f"{count} threads: {column}" for count in counts for column in columns)
    heading("Parallel loops in a run, output only", "network", *titles)
    for path in paths:
        commands = ([str(PROGRAM.with_name("cnnscope_loops")), str(path), str(n)] for n in counts)
        row(
            path.stem, *(w for c in commands for w in subprocess.check_output(c, text=True).split())
        )


def compare(networks: Sequence[str], every_layer: bool, avx2: bool = False) -> None:
    paths, environment = exported(networks), without_avx512() if avx2 else {}
    title = ("every layer kept" if every_layer else "output only") + (", AVX2" if avx2 else "")
    heading(
        f"Warm, {title} (ms)", "network", "cnnscope", "ONNX Runtime", "OpenVINO", "ratio", "of peak"
    )
    ratios, (peak, _) = [], machine_limits()
    with ExitStack() as stack:
        sides = {
            name: start(stack, **environment) for name in ("ours", "onnx_runtime", "open_vino")
        }
        for path, peer_path in zip(paths, converted(paths), strict=True):
            shape, layers, outputs = describe(path)
            names = layers if every_layer else outputs
            want = sides["ours"].set_up(
                "networks.ours", path, shape, None if every_layer else names
            )
            # A value on a rounding edge moves by a whole step in a quantised model.
            tolerance = 5e-2 if "qdq" in path.name else 5e-4
            entered = {"ours": sides["ours"]}
            for peer in ("onnx_runtime", "open_vino"):
                try:
                    got = sides[peer].set_up(f"networks.{peer}", peer_path, shape, names)
                    check(got, want, tolerance)
                    entered[peer] = sides[peer]
                except (RuntimeError, AssertionError) as error:
                    if peer == "onnx_runtime":
                        raise
                    print(f"{path.stem}: {peer} is left out: {error}"[:200], file=sys.stderr)
            times = race(entered)
            ratios.append(min(t for side, t in times.items() if side != "ours") / times["ours"])
            share = f"{2 * multiply_adds(path, shape) / times['ours'] / peak:.0%}"
            row(
                path.stem,
                *(times[s] * 1e3 if s in times else "-" for s in sides),
                ratios[-1],
                "" if avx2 else share,
            )
    row("geometric mean", "", "", "", geometric_mean(ratios), "")


def main(arguments: Sequence[str]) -> None:
    # Those that their own framework can still run have its results on record.
    shared = ROOT.parent / "shared"
    published = [
        str(shared / "models" / path.stem) for path in sorted(shared.glob("expected/*.npz"))
    ]
    for argument in arguments or ("main", "avx2", "quantised", "loops", "wide", "published"):
        if argument == "main":
            compare([*LARGE, *NARROW], every_layer=True)
            compare(["convnext_tiny", *TRANSFORMERS], every_layer=True)
            compare([*NARROW, "yolov8n"], every_layer=False)
            compare(TRANSFORMERS, every_layer=False)
            compare([*LARGE, "convnext_tiny"], every_layer=False)
        elif argument == "avx2":
            if platform.machine() == "x86_64":
                compare([*TEN, "yolov8n"], every_layer=False, avx2=True)
        elif argument == "quantised":
            compare([quantised("resnet18"), quantised("mobilenet_v2")], every_layer=False)
        elif argument == "loops":
            count_loops(exported([*TEN, "yolov8n"]))
        elif argument in ("wide", "published"):
            if networks := WIDE if argument == "wide" else published:
                compare(networks, every_layer=True)
        else:
            compare([argument], every_layer=True)
            compare([argument], every_layer=False)


if __name__ == "__main__":
    main(sys.argv[1:])
