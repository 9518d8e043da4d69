"""Changes to a layer or a picture, and the methods that rest on them, against whole runs."""

import json

import cnnscope
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_support import noise, runtime_values, saved
from PIL import Image
from small_networks import (
    Builder,
    detector,
    residual_classifier,
    segmenter,
    shifted_windows,
    transformer,
)
from support import ROOT, assert_close, run_program

CAT = ROOT / "examples/cat.jpg"


def runner(model, start="x", end="logits"):
    """ONNX Runtime's function from one tensor to another."""
    part = onnx.ModelProto.FromString(model.SerializeToString())
    makers = {each.output[0]: each for each in part.graph.node}
    needed, open_names = set(), [end]
    while open_names:
        name = open_names.pop()
        if name != start and name in makers and name not in needed:
            needed.add(name)
            open_names += makers[name].input
    nodes = [each for each in model.graph.node if each.output[0] in needed]
    tensor = onnx.helper.make_tensor_value_info(start, onnx.TensorProto.FLOAT, None)
    graph = onnx.helper.make_graph(
        nodes, "part", [tensor], [onnx.ValueInfoProto(name=end)], model.graph.initializer
    )
    part.graph.CopyFrom(graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(part.SerializeToString(), options)
    return lambda x: session.run(None, {start: np.float32(x)})[0]


def softmax(x):
    return np.exp(x - x.max()) / np.exp(x - x.max()).sum()


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    class Case:
        model, x = residual_classifier(), noise((1, 3, 20, 24))
        path = saved(model, tmp_path_factory.mktemp("model"))
        loaded = cnnscope.load(path)
        maps = runtime_values(model, x, ["maps"])["maps"]
        whole, rest = staticmethod(runner(model)), staticmethod(runner(model, "maps"))
        top = int(runner(model)(x).argmax())

    return Case


def without(values, channels):
    changed = values.copy()
    changed[:, channels] = 0
    return changed


def test_zero_and_values_change_what_follows(case):
    got = case.loaded.run(case.x, zero={"maps": [3, 7]})
    assert_close(got["maps"], without(case.maps, [3, 7]))
    assert_close(got["logits"], case.rest(without(case.maps, [3, 7])))
    assert_close(case.loaded.run(case.x, zero="maps")["logits"], case.rest(0 * case.maps))
    other = np.abs(noise(case.maps.shape, 5))
    both = case.loaded.predict(case.x, values={"maps": other}, zero={"maps": 1})
    assert both.classes[0].probability == pytest.approx(
        softmax(case.rest(without(other, 1))).max(), 1e-4
    )
    assert both.before.classes == case.loaded.predict(case.x).classes
    ranked = case.loaded.explain(case.x, "channels", zero={"maps": [3, 7]}).values
    assert not ranked[0, [3, 7]].any() and ranked.any()


def test_zero_reaches_a_class_token(tmp_path):
    loaded = cnnscope.load(saved(transformer(), tmp_path))
    tokens = loaded.run(noise((1, 3, 12, 20)), zero={"block0": 2})["block0"]
    assert not tokens[..., 2].any() and tokens[..., 3].all()


@pytest.mark.parametrize(
    ("preprocess", "colour"), [("torch", (123.675, 116.28, 103.53)), ("unit", None)]
)
def test_a_mask_is_the_mean_colour(case, preprocess, colour):
    pixels = np.random.default_rng(0).integers(0, 255, (20, 24, 3), np.uint8)
    painted = np.float32(pixels)
    painted[2:9, 5:11] = colour or pixels.mean((0, 1))
    options = {"preprocess": preprocess, "mask": (5, 2, 11, 9)}
    got = case.loaded.run(cnnscope.Picture(pixels), **options)
    scaling = got.preprocessing
    assert_close(got.inputs[0][0].transpose(1, 2, 0), (painted - scaling.mean) / scaling.std)
    before = case.loaded.predict(cnnscope.Picture(pixels), **options).before.classes[0]
    plain = case.loaded.predict(cnnscope.Picture(pixels), preprocess=preprocess).classes[0]
    assert before.probability == pytest.approx(plain.probability, 1e-5)


def test_every_command_takes_the_changes(case, tmp_path):
    changes = [
        "--zero",
        "maps:1,2",
        "--zero",
        "maps:4",
        "--mask",
        "0,0,90,90",
        "--mask",
        "200,9,300,50",
    ]
    run_program("dump", case.path, CAT, "-o", tmp_path / "a.npz", *changes)
    want = case.loaded.run(CAT, zero={"maps": [1, 2, 4]}, mask=[(0, 0, 90, 90), (200, 9, 300, 50)])
    assert_close(np.load(tmp_path / "a.npz")["logits"], want["logits"])
    for command, output in (
        ("maps", "maps"),
        ("explain", "a.png"),
        ("view", "a.html"),
        ("predict", "b.png"),
    ):
        done = run_program(command, case.path, CAT, "-o", tmp_path / output, *changes)
        assert "zeros in channels 1, 2, 4" in done.stderr
    assert "before the change" in done.stdout and "after the change" in done.stdout


@pytest.mark.parametrize(
    ("option", "typed", "message"),
    [
        ("--zero", "maps:12", "no channel 12"),
        ("--zero", "mapz", "Did you mean 'maps'"),
        ("--mask", "1,2,3", "X0,Y0,X1,Y1"),
        ("--mask", "9,9,3,3", "top left"),
        ("--mask", "9000,0,9010,10", "lies outside"),
    ],
)
def test_changes_that_do_not_fit(case, option, typed, message):
    done = run_program("predict", case.path, CAT, option, typed, status=None)
    assert done.returncode in (1, 2) and message in done.stderr


def occluded(target, x, patch, step):
    drops, covers = np.zeros((2, *x.shape[2:]))
    for top in range(0, x.shape[2] - patch + step, step):
        for left in range(0, x.shape[3] - patch + step, step):
            part, hidden = np.s_[..., top : top + patch, left : left + patch], x.copy()
            hidden[part] = 0
            drops[part] += target(x) - target(hidden)
            covers[part] += 1
    return (drops / covers)[None]


@pytest.mark.parametrize("seed", range(6))
def test_occlusion_runs_only_the_cone_and_gets_the_same(seed, tmp_path):
    model, x = residual_classifier(seed), noise((1, 3, 20, 24), seed)
    run, patch, step = runner(model), 3 + seed, 2 + seed // 2
    got = cnnscope.load(saved(model, tmp_path)).explain(
        x, "occlusion", class_index=1, patch=patch, step=step
    )
    assert_close(got.values, occluded(lambda x: run(x)[0, 1], x, patch, step), 2e-3)


@pytest.mark.parametrize("make", [transformer, shifted_windows, segmenter])
def test_occlusion_of_tokens_and_masks(make, tmp_path):
    model = make()
    x = noise([axis.dim_value for axis in model.graph.input[0].type.tensor_type.shape.dim])
    run, at = runner(model), (5, 9) if make is segmenter else ()
    got = cnnscope.load(saved(model, tmp_path)).explain(
        x, "occlusion", class_index=1, at=at, patch=4, step=3
    )
    assert_close(got.values, occluded(lambda x: run(x)[(0, 1, *at)], x, 4, 3), 2e-3)


def cam(case, weights):
    return np.einsum("c,bchw->bhw", weights, case.maps).clip(0)


def test_ablation_cam_and_channels(case):
    score = case.rest(case.maps)[0, case.top]
    drops = np.array([score - case.rest(without(case.maps, c))[0, case.top] for c in range(12)])
    assert_close(case.loaded.explain(case.x, "ablationcam").values, cam(case, drops / abs(score)))
    ranked = case.loaded.explain(case.x, "channels", count=4)
    assert_close(ranked.values, drops[None])
    assert [unit.channel for unit in ranked.units] == list(np.argsort(-drops)[:4])


def test_grad_cam_plus_plus_and_eigen_cam(case):
    step = lambda c: np.eye(12)[c].reshape(1, 12, 1, 1) / 200  # noqa: E731
    rises = [case.rest(case.maps + step(c)) - case.rest(case.maps - step(c)) for c in range(12)]
    g = np.float64(rises)[:, 0, case.top] * 100 / case.maps[0, 0].size
    weights = (
        g.clip(0) ** 3 / (2 * g**2 + case.maps.sum((0, 2, 3)) * g**3 + 1e-6) * case.maps[0, 0].size
    )
    assert_close(case.loaded.explain(case.x, "gradcam++").values, cam(case, weights), 5e-3)
    rows = case.maps.reshape(12, -1).T
    u, s, _ = np.linalg.svd(rows - rows.mean(0), full_matrices=False)
    first = u[:, 0] * s[0] * np.sign(u[np.abs(u[:, 0]).argmax(), 0])
    assert_close(case.loaded.explain(case.x, "eigencam").values.ravel(), first.clip(0))


def test_score_cam(tmp_path):
    b = Builder()
    x = b.op("Relu", b.conv("x", 3, 6, stride=2), name="maps")
    b.dense(b.op("Flatten", b.op("GlobalMaxPool", x)), 6, 3, name="logits")
    model, x = b.model([1, 3, 12, 16]), noise((1, 3, 12, 16))
    maps, run = runtime_values(model, x, ["maps"])["maps"], runner(model)

    def stretching(pixels, cells):
        return np.stack(
            [np.interp(np.linspace(0, cells - 1, pixels), range(cells), e) for e in np.eye(cells)],
            1,
        )

    masks = [stretching(12, 6) @ each @ stretching(16, 8).T for each in maps[0]]
    weights = softmax(np.array([run(x * (m - m.min()) / np.ptp(m))[0, 2] for m in masks]))
    got = cnnscope.load(saved(model, tmp_path)).explain(x, "scorecam", class_index=2)
    assert_close(got.values, np.einsum("c,bchw->bhw", weights, maps))


def test_integrated_gradients(case):
    places, weights = np.polynomial.legendre.leggauss(9)
    slopes = [
        case.loaded.explain(case.x * (1 + t) / 2, "gradient", class_index=1).values for t in places
    ]
    got = case.loaded.explain(case.x, "integrated", class_index=1, steps=9).values
    assert_close(got, case.x * np.tensordot(weights / 2, slopes, 1))
    whole = case.loaded.explain(case.x, "integrated", class_index=1, steps=300).values.sum()
    assert whole == pytest.approx((case.whole(case.x) - case.whole(0 * case.x))[0, 1], 0.01)


def test_rise_on_given_masks(case):
    masks = np.random.default_rng(0).random((70, 20, 24), np.float32)
    chances = [softmax(case.whole(case.x * mask))[0, case.top] for mask in masks]
    got = case.loaded.explain(case.x, "rise", rise_masks=masks)
    assert_close(got.values[0], np.tensordot(chances, masks, 1) / 35)


METHODS = ["gradcam++", "eigencam", "scorecam", "ablationcam", "integrated", "occlusion", "rise"]


@pytest.mark.parametrize("family", ["yolov5", "end_to_end"])
def test_every_method_finds_what_a_detector_found(family, tmp_path):
    loaded, x = cnnscope.load(saved(detector(family), tmp_path)), np.zeros((1, 3, 64, 64), "f")
    x[..., 16:32, 32:48] = 0.9
    for why in loaded.explain(x, METHODS, steps=400):
        row, column = np.unravel_index(why.heat.argmax(), (64, 64))
        assert 16 <= row < 32 and 32 <= column < 48, why.method
    areas = loaded.explain(x, score=True).score
    assert (
        areas.deletion < 0.1 < areas.random_deletion
        and areas.insertion > 0.75 > areas.random_insertion
    )


@pytest.mark.parametrize("method", METHODS)
def test_each_item_and_each_thread_count_gets_the_same(case, method):
    options = {"steps": 20} if method in ("rise", "integrated") else {}
    x = np.concatenate([case.x, noise(case.x.shape, 9)])
    both = case.loaded.explain(x, method, threads=1, **options).values
    assert (both == case.loaded.explain(x, method, threads=3, **options).values).all()
    assert_close(both[1:], case.loaded.explain(x[1:], method, **options).values, 2e-3)


def test_the_areas_are_those_of_a_plain_loop(case):
    why = case.loaded.explain(case.x, "gradient", score=True)
    ranks = (-np.linalg.norm(why.values[0], axis=0)).ravel().argsort().argsort().reshape(20, 24)

    def area(shown):
        curve = [softmax(case.whole(case.x * shown(24 * k)))[0, case.top] for k in range(21)]
        return np.mean(np.add(curve[1:], curve[:-1])) / 2

    assert why.score.deletion == pytest.approx(area(lambda count: ranks >= count), 1e-4)
    assert why.score.insertion == pytest.approx(area(lambda count: ranks < count), 1e-4)


def test_comparisons_and_folders(case, tmp_path):
    asked = ["--method", "gradcam,occlusion,gradient", "--class", "1,2", "--json"]
    done = run_program("explain", case.path, CAT, "-o", tmp_path / "sheet.png", *asked)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["class"], line["method"]) for line in lines[2:4]] == [
        (1, "gradient"),
        (2, "gradcam"),
    ]
    assert Image.open(tmp_path / "sheet.png").width > 4 * 280
    run_program("explain", case.path, CAT, "-o", tmp_path / "a.npy", *asked, status=2)

    folder, figures = tmp_path / "pictures", tmp_path / "figures"
    folder.mkdir()
    for name in ("a.png", "b.jpg"):
        Image.open(CAT).save(folder / name)
    for _ in range(2):
        run_program("explain", case.path, folder, "-o", figures)
    assert sorted(path.name for path in figures.iterdir()) == ["a.png", "b.png"]
    assert (
        "one of the inputs"
        in run_program("explain", case.path, folder, "-o", folder, status=2).stderr
    )
    assert len(case.loaded.explain(folder, ["gradcam", "hirescam"])) == 4


def test_a_long_run_shows_progress_and_can_be_stopped(case):
    def stop(done, total):
        assert 0 < done < total == 100_000
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        case.loaded.explain(case.x, "rise", steps=100_000, progress=stop)
