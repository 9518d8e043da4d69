"""The module as a guest in a process: signals, threads, forks, other libraries and its stubs."""

import ast
import inspect
import multiprocessing
import os
import re
import signal
import threading
from contextlib import contextmanager

import cnnscope
import numpy as np
import onnx
import pytest
from support import ROOT, run_python

CAT = ROOT / "examples/cat.jpg"
OUTLINES = ROOT / "examples/outlines.keras"
SMALL = np.random.default_rng(0).random((1, 32, 32, 3), np.float32)


@contextmanager
def repeating(work):
    """Does `work` over and over on another thread."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(0.001):
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """Some 10^12 multiply-adds on the picture below, which no test waits for."""
    make = onnx.helper
    nodes = [make.make_node("Conv", ["x", "stem"], ["v0"])]
    nodes += [
        make.make_node("Conv", [f"v{i}", "w"], [f"v{i + 1}"], pads=[4] * 4) for i in range(99)
    ]
    weights = {"stem": np.ones((32, 3, 1, 1)), "w": np.full((32, 32, 9, 9), 1 / 2592)}
    graph = make.make_graph(
        nodes,
        "deep",
        [make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 3, "h", "w"])],
        [make.make_tensor_value_info("v99", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(w.astype(np.float32), name) for name, w in weights.items()],
    )
    path = tmp_path_factory.mktemp("deep") / "deep.onnx"
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)]), path)
    return cnnscope.load(path)


def deconvolve_slowly():
    random = np.random.default_rng(0)
    y, kernel = random.random((1, 256, 256, 16)), random.random((5, 5, 16, 16))
    cnnscope.ops.deconvolve(y, kernel, y.shape, padding="same", tolerance=1e-12)


LONG_CALLS = {
    "run": lambda model: model.run(CAT, "v99"),
    "run on one thread": lambda model: model.run(CAT, "v99", threads=1),
    "profile": lambda model: model.summary(profile=True, size=(300, 448)),
    "explain": lambda model: model.explain(CAT, "gradient", layer="v99", channel=0),
    "invert": lambda model: model.invert(CAT, "v99"),
    "deconvolve": lambda _: deconvolve_slowly(),
}


@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_from_another_thread_ends_a_long_call(deep, call):
    """The sender needs the interpreter's lock, so this also shows that the call let go of it."""
    tiny = np.ones((1, 3, 4, 4))
    before = deep.run(tiny, "v99")["v99"]
    interrupted = []

    def interrupt_inside_a_call(*_):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            cnnscope.load(OUTLINES)
        except cnnscope.UsageError as refusal:
            interrupted.append(str(refusal))
            raise KeyboardInterrupt from None
        signal.signal(signal.SIGINT, interrupt_inside_a_call)

    usual = signal.signal(signal.SIGINT, interrupt_inside_a_call)
    try:
        presses = repeating(lambda: os.kill(os.getpid(), signal.SIGINT))
        with presses, pytest.raises(KeyboardInterrupt):
            LONG_CALLS[call](deep)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert "interrupts another call" in interrupted[0]
    np.testing.assert_array_equal(deep.run(tiny, "v99")["v99"], before)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_works_though_other_threads_were_loading_and_running():
    model = cnnscope.load(OUTLINES)
    want = model.run(SMALL, threads=2)["outlines"]

    def check():
        for either in (model, cnnscope.load(OUTLINES)):
            np.testing.assert_array_equal(either.run(SMALL, threads=2)["outlines"], want)

    with repeating(check), repeating(check):
        for _ in range(6):
            child = multiprocessing.get_context("fork").Process(target=check)
            child.start()
            child.join(120)
            child.kill()
            assert child.exitcode == 0


# Each spends its time without the interpreter's lock: in cnnscope, in NumPy, between two steps, in
# a listener, in a conversion of an argument, or in code that uses static tables.
DAEMON_CALLS = [
    "model.run(numpy.zeros((64, 64, 3), 'f'))",
    "cnnscope.ops.max_pool(numpy.broadcast_to(0.5, (1, 1024, 1024, 3)))",
    "model.invert(numpy.zeros((8, 8, 3)), 'pool', steps=10**6)",
    "model.invert(numpy.zeros((512, 512, 3)), 'pool', steps=10**6)",
    "model.invert(numpy.zeros((8, 8, 3)), 'pool', steps=2, progress=lambda *_: time.sleep(0.001))",
    "cnnscope.ops.max_pool(numpy.zeros((1, 4, 4, 1)), SlowNumber())",
    "cnnscope.load(model.path).run(numpy.zeros((8, 8, 3), 'f'))",
]


@pytest.mark.parametrize("call", DAEMON_CALLS)
def test_the_interpreter_exits_quietly_while_a_daemon_thread_works(call):
    script = f"""
import ctypes
# The process lingers after its static objects are destroyed, so that the thread meets its end.
libc = ctypes.CDLL(None)
libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(200_000), None)
import threading, time, numpy, cnnscope
model = cnnscope.load({str(OUTLINES)!r})
class SlowNumber:
    def __index__(self):
        time.sleep(0.01)
        return 2
def work():
    while True:
        {call}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    assert run_python("-c", script).stderr == ""


BESIDE_OTHERS = """
import importlib, sys
for name in sys.argv[2:]:
    importlib.import_module(name)
import cnnscope, h5py, numpy as np, onnx
from PIL import Image
model = cnnscope.load(sys.argv[1] + "/outlines.keras")
photo = Image.open(sys.argv[1] + "/cat.jpg").resize((32, 24))
for ending in ("jpg", "png", "gif", "webp", "tiff"):
    photo.save(f"photo.{ending}")
    layers = model.run(f"photo.{ending}")
    assert np.array_equal(layers.inputs[0], model.run(Image.open(f"photo.{ending}")).inputs[0])
assert layers.sheet("stem")._repr_png_().startswith(b"\\x89PNG")
with h5py.File("values.h5", "w") as file:
    file["x"] = layers["stem"]
    assert np.array_equal(file["x"], cnnscope.load(model.path).run("photo.tiff")["stem"])
assert onnx.load_from_string(onnx.ModelProto(doc_string="x").SerializeToString()).doc_string == "x"
if "tensorflow" in sys.modules:
    import tensorflow as tf
    assert tf.io.decode_jpeg(open("photo.jpg", "rb").read()).shape == (24, 32, 3)
    assert np.array_equal(tf.nn.relu(layers["stem"]), np.maximum(layers["stem"], 0))
if "torch" in sys.modules:
    import torch
    assert np.array_equal(torch.tensor(layers["stem"]).relu(), np.maximum(layers["stem"], 0))
"""


@pytest.mark.parametrize("first", ["cnnscope", "the others"])
@pytest.mark.parametrize("framework", ["tensorflow", pytest.param("torch", marks=pytest.mark.slow)])
def test_it_shares_a_process_in_either_order(framework, first, tmp_path, request):
    order = ["cnnscope"] * (first == "cnnscope") + [framework, "h5py", "onnx"]
    options = {"python": request.getfixturevalue("torch_python")} if framework == "torch" else {}
    run_python("-c", BESIDE_OTHERS, ROOT / "examples", *order, cwd=tmp_path, **options)
    assert (tmp_path / "values.h5").exists()


def test_the_stubs_have_the_modules_names_and_argument_counts():
    """mypy's stubtest cannot read nanobind's signatures, so it would compare only the names."""
    stubs = ast.parse((ROOT / "python/cnnscope/_core.pyi").read_text())
    classes = {node.name: node for node in stubs.body if isinstance(node, ast.ClassDef)}

    def declared(scope):
        members = {}
        for base in getattr(scope, "bases", ()):
            members |= declared(classes.get(ast.unparse(base)))
        for node in getattr(scope, "body", ()):
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                members[node.name] = node
            elif isinstance(node, ast.AnnAssign):
                members[node.target.id] = node
        return members

    def compare(scope, owner):
        members = {name: node for name, node in declared(scope).items() if name[0] != "_"}
        assert set(members) == {name for name in vars(owner) if name[0] != "_"}, owner
        for name, node in members.items():
            if isinstance(node, ast.ClassDef):
                compare(node, getattr(owner, name))
            elif isinstance(node, ast.FunctionDef) and not isinstance(vars(owner)[name], property):
                bound = re.findall(r"\barg\d*:", getattr(owner, name).__nb_signature__[0][0])
                stubbed = [a for a in node.args.posonlyargs + node.args.args if a.arg != "self"]
                assert len(stubbed) == len(bound), name

    compare(stubs, cnnscope._core)


def test_everything_public_has_a_docstring():
    def is_own(member):
        return getattr(member, "__module__", "").startswith("cnnscope")

    def public(owner, names):
        for name in names:
            member = inspect.getattr_static(owner, name)
            if name.startswith("_"):
                continue
            if inspect.ismodule(member):
                yield from public(member, [n for n, m in vars(member).items() if is_own(m)])
            elif inspect.isclass(member):
                yield name, member
                yield from public(member, vars(member))
            elif inspect.isfunction(member) or isinstance(member, property):
                yield f"{owner.__name__}.{name}", member

    assert [name for name, member in public(cnnscope, cnnscope.__all__) if not member.__doc__] == []
