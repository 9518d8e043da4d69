"""The viewer's work on a classifier, a detector, a segmenter and a ViT, in Chromium.

Expected answers come from ONNX Runtime, on a copy of the model or the picture with the same change.
"""

import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import small_networks
import viewer_support as net
from onnx import numpy_helper
from onnx_support import node, runtime_values
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support import run_program
from viewer_support import serving

FEEDING = ["--preprocess", "unit", "--fit", "stretch", "--resize", "bilinear"]
# Each picture is this many times as large as its model's input.
ZOOM = 2


def write_film(path):
    """A white square on grey for a third of a second, and then a dim one for as long."""
    with path.open("wb") as film:
        film.write(b"YUV4MPEG2 W64 H64 F15:1 Ip A1:1 C420jpeg\n")
        for paper, ink in [(60, 235)] * 5 + [(20, 50)] * 5:
            luma = np.full((64, 64), paper, np.uint8)
            luma[16:32, 32:48] = ink
            film.write(b"FRAME\n" + luma.tobytes() + bytes([128]) * (2 * 32 * 32))
    return path


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """A page in a Chromium whose camera shows that film."""
    film = write_film(tmp_path_factory.mktemp("camera") / "film.y4m")
    flags = [
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={film}",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.set_default_timeout(20_000)
        expect.set_options(timeout=20_000)
        yield page


def make_case(kind, folder):
    """`layer` has channels that matter, and `window` is a convolution or a pooling."""
    if kind == "detector":
        model = small_networks.detector("yolov8")
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[16:32, 32:48] = 255
        layer = [each.output[0] for each in model.graph.node if each.op_type == "Relu"][1]
    else:
        model, layer = {
            "classifier": (small_networks.residual_classifier(), "maps"),
            "segmenter": (small_networks.segmenter(), "features"),
            "vit": (small_networks.transformer(), "norm1"),
        }[kind]
        size = [each.dim_value for each in model.graph.input[0].type.tensor_type.shape.dim[2:]]
        blocks = np.random.default_rng(1).integers(0, 2, (size[0] // 4, size[1] // 4, 3))
        pixels = np.uint8(255 * blocks.repeat(4, 0).repeat(4, 1))
    onnx.save(model, folder / "model.onnx")
    (folder / "data").mkdir()
    for turn in range(4):
        shifted = np.roll(pixels, 4 * turn, 1) // (1 + turn)
        Image.fromarray(shifted.repeat(ZOOM, 0).repeat(ZOOM, 1)).save(folder / f"data/{turn}.png")
    return SimpleNamespace(
        kind=kind,
        model=model,
        path=folder / "model.onnx",
        folder=folder,
        picture=folder / "data/0.png",
        pixels=pixels,
        layer=layer,
        window=model.graph.node[0].output[0],
    )


@pytest.fixture(scope="module", params=["classifier", "detector", "segmenter", "vit"])
def case(request, tmp_path_factory):
    made = make_case(request.param, tmp_path_factory.mktemp(request.param))
    scan = made.folder / "scan"
    run_program(
        "scan", made.path, made.folder / "data", "-o", scan, "--layers", made.layer, *FEEDING
    )
    with serving(made.path, made.picture, *FEEDING, "--scan", scan, "--no-browser") as printed:
        made.address = printed
        yield made


def computed(case, pixels=None, off=()):
    """Every value, with the channels `off` of the case's layer at zero."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    fed = np.float32(case.pixels if pixels is None else pixels).transpose(2, 0, 1)[None] / 255
    names = [each.output[0] for each in model.graph.node]
    if len(off) > 0:
        keep = np.ones_like(computed(case)[case.layer])
        np.moveaxis(keep, -1 if case.kind == "vit" else 1, 0)[list(off)] = 0
        place = names.index(case.layer)
        model.graph.node[place].output[0] = "whole"
        model.graph.node.insert(place + 1, node("Mul", "whole keep", case.layer))
        model.graph.initializer.append(numpy_helper.from_array(keep, "keep"))
    values = runtime_values(model, fed, names[:-1])
    return values | {"output": values[names[-1]]}


def best_of(case, values):
    """The first class of the answer and its share, or nothing for a detector that finds nothing."""
    output = values["output"][0]
    if case.kind == "detector":
        shares = output[4:].max(1)
        return (shares.argmax(), shares.max()) if shares.max() > 0.25 else None
    if case.kind == "segmenter":
        shares = np.bincount(output.argmax(0).ravel()) / output[0].size
    else:
        shares = np.exp(output) / np.exp(output).sum()
    return shares.argmax(), shares.max()


def assert_answer(page, best):
    if best is None:
        expect(page.locator(".predictions")).to_contain_text("It finds nothing.")
        expect(page.locator("aside .box")).to_have_count(0)
    else:
        pattern = rf"^class {best[0]}( \(a guess\))?({100 * best[1]:.1f}%|{best[1]:.2f})$"
        expect(page.locator(".prediction").first).to_have_text(re.compile(pattern))


def assert_heat_is_the_commands(viewer, case, *options):
    heat = case.folder / "heat.npy"
    figure = case.folder / "figure.png"
    run_program(
        "explain", case.path, case.picture, *FEEDING, *options, "--heat", heat, "-o", figure
    )
    height, width = case.pixels.shape[:2]
    want = np.load(heat).reshape(height, ZOOM, width, ZOOM).mean((1, 3))
    drawn = viewer.pixels(".large .overlay")[..., 3]
    assert np.ptp(want) > 0 and np.corrcoef(drawn.ravel(), want.ravel())[0, 1] > 0.98


def explain_first(viewer, case):
    viewer.open(case.address).page.locator(".prediction").first.click()
    viewer.page.get_by_label("Layer", exact=True).select_option(case.layer)
    return viewer.settle().page


def channel_in_cell(viewer, cell):
    """The channel's number and what it gave, from its tooltip."""
    viewer.page.mouse.move(0, 0)
    viewer.page.mouse.move(*viewer.point(cell, 0, 0, 1))
    words = viewer.page.locator(".tooltip:visible").inner_text().split()
    return int(words[1]), float(words[3].replace("−", "-"))


def test_the_answer_is_on_the_picture_and_a_click_explains_it(blank, case):
    page = blank.open(case.address).page
    values = computed(case)
    chosen, _ = best = best_of(case, values)
    assert_answer(page, best)
    if case.kind == "detector":
        box = page.locator("aside .box")
        edges = box.evaluate("({style: s}) => [s.left, s.top, s.width, s.height].map(parseFloat)")
        assert edges == pytest.approx([50, 25, 25, 25], abs=0.01)
        page.mouse.click(*blank.on_picture(0.6, 0.4))
    elif case.kind == "segmenter":
        classes = values["output"][0].argmax(0)
        colours = blank.pixels("aside .mask") @ [1 << 16, 1 << 8, 1, 0]
        pairs = set(zip(classes.ravel(), colours.ravel(), strict=True))
        assert len(pairs) == len(np.unique(classes)) == len(np.unique(colours)) > 1
        y, x = np.argwhere(classes != chosen)[0]
        chosen = classes[y, x]
        page.mouse.click(*blank.on_picture((x + 0.5) / 24, (y + 0.5) / 16))
    else:
        expect(page.locator("aside .verdict")).to_contain_text(f"class {chosen}")
        page.locator("aside .verdict").click()
    blank.settle()
    expect(page.locator(".explanation-head h2")).to_contain_text(re.compile(rf"\w+ {chosen}\b"))
    assert page.locator(".large .frame").bounding_box()["width"] > 400
    target = ["--box", 0] if case.kind == "detector" else ["--class", chosen]
    assert_heat_is_the_commands(blank, case, *target)


def test_any_class_is_found_and_explained_by_any_method_and_layer(blank, case):
    page = blank.open(case.address).page
    page.get_by_label("Find a class").fill("nonsense")
    expect(page.locator(".predictions")).to_contain_text("No class has that name or number.")
    page.get_by_label("Find a class").fill("1")
    page.keyboard.press("Enter")
    page.get_by_label("Layer", exact=True).select_option(case.layer)
    page.get_by_label("Method").select_option("layercam")
    expect(page.locator(".method")).to_have_text(f"LayerCAM at {case.layer}")
    assert_heat_is_the_commands(
        blank.settle(), case, "--class", 1, "--method", "layercam", "--layer", case.layer
    )
    picture = blank.pixels(".large .input")
    page.get_by_label("Method").select_option("gradient")
    expect(page.locator(".method")).to_have_text("Gradient")
    assert not np.array_equal(blank.pixels(".large .input"), picture)


def test_channels_sort_by_what_they_gave_and_switch_off(blank, case):
    page = explain_first(blank, case)
    whole = computed(case)
    chosen, _ = best = best_of(case, whole)

    def score(values):
        if case.kind == "detector":
            return values["output"][0, 4 + chosen].max()
        where = whole["output"][0].argmax(0) == chosen if case.kind == "segmenter" else ...
        return values["logits"][0, chosen][where].sum()

    count = whole[case.layer].shape[-1 if case.kind == "vit" else 1]
    drops = np.array([score(whole) - score(computed(case, off=[c])) for c in range(count)])
    order = np.argsort(-drops)[:3]
    shown = [channel_in_cell(blank, cell) for cell in range(len(order))]
    assert [channel for channel, _ in shown] == list(order)
    # Small numbers are shown with two digits.
    assert [gave for _, gave in shown] == pytest.approx(drops[order], rel=0.05)

    for cell in range(len(order)):
        blank.click(cell, 0, 0, 1)
        assert_answer(page, best_of(case, computed(case, off=order[: cell + 1])))
    assert channel_in_cell(blank, 0) == shown[0]
    expect(page.locator(".changes li").last).to_contain_text(
        f"Channel {order[0]} off in {case.layer}"
    )
    expect(page.locator(".before")).to_contain_text(
        f"{best[1]:.2f}" if case.kind == "detector" else f"{100 * best[1]:.1f}%"
    )

    page.reload()
    assert_answer(page, best_of(case, computed(case, off=order)))
    page.keyboard.press("u")
    assert_answer(page, best_of(case, computed(case, off=order[:-1])))
    page.go_back()
    expect(page.locator(".changes li")).to_have_count(len(order))
    page.get_by_text("Undo all").click()
    assert_answer(page, best)
    assert "changes" not in blank.address()


def test_later_maps_follow_a_channel_that_is_switched_off(blank, case):
    later = {"classifier": "logits", "segmenter": "logits", "vit": "logits"}.get(
        case.kind, case.layer
    )
    page = blank.open(f"{case.address}#layer={case.layer}&channel=0").page
    page.get_by_text("Switch off").click()
    assert blank.settle().hover(0, 0, 0, 1)[1].startswith("channel 0 (off)")
    blank.open(f"{case.address}#layer={later}&sort=index&changes={blank.address()['changes']}")
    value, place = blank.hover(0, 1, 2, 4) if case.kind == "detector" else blank.hover(0, 0, 0, 24)
    at = (0, 0, *map(int, re.findall(r"\d+", place)[1:]))
    assert value == pytest.approx(computed(case, off=[0])[later][at], abs=1e-5)
    assert value != pytest.approx(computed(case)[later][at], abs=1e-4)


@pytest.mark.parametrize("tool", ["brush", "rectangle"])
def test_paint_hides_a_part_of_the_picture(blank, case, tool):
    page = blank.open(case.address).page if tool == "brush" else explain_first(blank, case)
    frame = "aside .frame" if tool == "brush" else ".large .frame"
    before = blank.pixels(f"{frame} .input")
    page.get_by_role("button", name="Paint").click()
    page.mouse.move(*blank.on_picture(0.45, 0.2, frame))
    if tool == "rectangle":
        page.keyboard.down("Shift")
    page.mouse.down()
    page.mouse.move(*blank.on_picture(0.8, 0.55, frame), steps=3)
    page.mouse.up()
    page.keyboard.up("Shift")
    expect(page.locator(".changes li")).to_have_count(1)

    boxes = [np.array(box.split(","), int) for box in blank.settle().address()["changes"].split()]
    assert (len(boxes) == 1) == (tool == "rectangle")
    painted = np.float32(case.pixels)
    hidden = np.zeros(painted.shape[:2], bool)
    for x0, y0, x1, y1 in boxes:
        hidden[y0 // ZOOM : -(-y1 // ZOOM), x0 // ZOOM : -(-x1 // ZOOM)] = True
    centre = (np.argwhere(hidden).mean(0) + 0.5) / hidden.shape
    assert centre == pytest.approx([0.375, 0.625], abs=0.05)
    painted[hidden] = painted.mean((0, 1))
    assert_answer(page, best_of(case, computed(case, painted)))
    assert np.abs(blank.pixels(f"{frame} .input")[::ZOOM, ::ZOOM, :3] - painted).max() <= 1
    expect(page.locator(".stroke")).to_have_count(0)

    page.get_by_label("Undo: Paint").click()
    assert_answer(page, best_of(case, computed(case)))
    assert np.array_equal(blank.settle().pixels(f"{frame} .input"), before)


def test_pointing_shows_how_a_value_was_made(blank, case):
    page = blank.open(f"{case.address}#layer={case.window}").page
    facts = {
        "classifier": "Kernel3×3Stride1Padding0Dilation1Groups1",
        "detector": "Window8×8Stride8Padding0Dilation1",
        "segmenter": "Kernel3×3Stride2Padding1Dilation1Groups1",
        "vit": "Kernel4×4Stride4Padding0Dilation1Groups1",
    }
    expect(page.locator(".facts")).to_contain_text(facts[case.kind])
    _, place = blank.hover(1, 2, 4, 8)
    want = computed(case)[case.window][(0, *map(int, re.findall(r"\d+", place)))]
    expect(page.locator(".floating h3")).to_have_text(f"How {place} was made")
    figures = page.locator(".term b").all_inner_texts()
    *terms, total = (float(re.sub("[= ]", "", text).replace("−", "-")) for text in figures)
    assert total == pytest.approx(want, rel=1e-3) and want != 0
    if case.kind != "detector":
        assert len(terms) == 4 and sum(terms) == pytest.approx(total, abs=2e-3)
        window, kernel = (
            np.array([text.replace("−", "-") or 0 for text in cells.all_inner_texts()], float)
            for cells in (page.locator(".matrix").nth(i).locator("span") for i in (0, 1))
        )
        assert window @ kernel == pytest.approx(terms[0], abs=0.01)
    page.mouse.move(0, 0)
    expect(page.locator(".floating")).to_be_hidden()


def test_pointing_at_the_picture_shows_attention_by_head(blank, case):
    page = blank.open(f"{case.address}#layer={case.layer}").page
    page.mouse.move(*blank.on_picture(0.7, 0.5))
    if case.kind != "vit":
        expect(page.locator(".attends")).to_be_hidden()
        expect(page.locator(".floating")).to_be_hidden()
        return
    expect(page.locator(".facts")).to_contain_text("3×5 × 40")
    for block in range(2):
        expect(page.locator(".floating h2")).to_have_text(
            f"What the place 1, 3 attends to in attention{block}"
        )
        heads = computed(case)[f"attention{block}"][0, :, 1 + 1 * 5 + 3, 1:]
        peaks = [100 * weights.max() for weights in (heads.mean(0), *heads)]
        captions = page.locator(".heads figcaption .muted").all_inner_texts()
        assert [float(text[:-1]) for text in captions] == [float(f"{x:.2g}") for x in peaks]
        # Where a head looks most, the colour map's yellow is at its brightest.
        for head, weights in enumerate(heads):
            drawn = blank.pixels(f".heads figure:nth-child({head + 2}) canvas")[..., 1]
            rows, columns = (
                ((np.arange(n) + 0.5) / n * side).astype(int)
                for n, side in zip((3, 5), drawn.shape, strict=True)
            )
            assert drawn[np.ix_(rows, columns)].ravel()[weights.argmax()] > 190
        blank.open(f"{case.address}#layer=tokens")


def test_a_channel_shows_its_best_patches_from_the_scan(blank, case):
    peaks = {}
    for path in (case.folder / "data").iterdir():
        values = computed(case, np.asarray(Image.open(path))[::ZOOM, ::ZOOM])[case.layer][0]
        peaks[path.name] = values[1:].max(0) if case.kind == "vit" else values.max((1, 2))
    channel = int(peaks["0.png"].argmax())
    order = sorted(peaks, key=lambda name: -peaks[name][channel])
    page = blank.open(f"{case.address}#layer={case.layer}&channel={channel}").page
    expect(page.locator(".hits figcaption span")).to_have_text(order)
    expect(page.locator(".hits figcaption").first).to_contain_text(
        f"{peaks[order[0]][channel]:.3g}"
    )
    assert np.ptp(blank.pixels(".hits canvas")[..., :3]) > 0 or case.kind == "detector"
    blank.open(f"{case.address}#layer={case.window}&channel=0")
    page.get_by_role("button", name=f"Open {case.layer}").click()
    expect(page.locator(".title h2")).to_have_text(case.layer)


def test_the_camera_is_followed_with_scales_that_hold_still(blank, case, tmp_path):
    page = blank.open(f"{case.address}#layer={case.window}&scale=layer").page
    page.get_by_role("button", name="Camera").click()
    expect(page.locator(".pictures")).to_contain_text("camera")

    def wait_for(shade):
        """The legend, the answer and the maps, when the square is next bright or dim."""
        return page.wait_for_function(
            """(isBright) => {
                const find = (selector) => document.querySelector(selector);
                const input = find(".input");
                const at = [0.6 * input.width, 0.4 * input.height, 1, 1];
                const level = input.getContext("2d").getImageData(...at).data[1];
                const texts = [find(".legend").innerText, find(".predictions").innerText];
                return level > 128 === isBright && [...texts, find(".grid canvas").toDataURL()];
            }""",
            arg=shade == "bright",
        ).json_value()

    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    *_, bright, dim = [wait_for(shade) for shade in ("dim", "bright", "dim", "bright", "dim")]
    assert bright[0] == dim[0] and bright[1] != dim[1] and bright[2] != dim[2]

    # The last frame stays, and is an ordinary picture.
    with page.expect_request(re.compile("name=camera")) as opened:
        page.get_by_role("button", name="Pause").click()
    (tmp_path / "last.ppm").write_bytes(opened.value.post_data_buffer)
    expect(page.get_by_role("button", name="Camera")).to_be_enabled()
    done = run_program("predict", case.path, tmp_path / "last.ppm", *FEEDING, "--json")
    answer = json.loads(done.stdout)
    if case.kind != "segmenter":
        listed = answer["classes"] or answer["boxes"]
        first = listed and (listed[0]["class"], listed[0].get("probability") or listed[0]["score"])
        assert_answer(blank.settle().page, first or None)


def test_the_overview_and_an_explanation_follow_the_camera(blank, case):
    page = blank.open(case.address).page
    page.keyboard.press("c")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()

    def wait_for_a_change(selector):
        look = f"document.querySelector('{selector}').toDataURL()"
        page.wait_for_function(f"(before) => {look} !== before", arg=page.evaluate(look))

    for _ in range(2):
        wait_for_a_change(".strip canvas")
    page.get_by_label("Find a class").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator(".ranking")).to_contain_text("Pause the camera")
    page.get_by_label("Method").select_option("eigencam")
    expect(page.locator(".method")).to_contain_text("Eigen-CAM")
    for _ in range(2):
        wait_for_a_change(".large .overlay")
    blank.send_file("drop", case.picture)
    expect(page.get_by_role("button", name="Camera")).to_be_enabled()
    expect(page.locator(".pictures")).to_contain_text("0.png")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_boxes_and_paint_lie_right_in_a_letterbox(blank, tmp_path):
    onnx.save(small_networks.detector("yolov8"), tmp_path / "model.onnx")
    pixels = np.zeros((64, 128, 3), np.uint8)
    pixels[:32, 64:96] = 255
    Image.fromarray(pixels).save(tmp_path / "wide.png")
    with serving(tmp_path / "model.onnx", tmp_path / "wide.png", "--no-browser") as printed:
        page = blank.open(printed).page
        page.mouse.click(*blank.on_picture(0.6, 0.4))
        assert blank.settle().address()["explain"] == "-1:1:64,0,96,32"
        page.keyboard.press("p")
        page.mouse.click(*blank.on_picture(0.5, 0.05))
        expect(page.locator(".changes")).to_be_hidden()
        page.mouse.click(*blank.on_picture(0.5, 0.5))
        expect(page.locator(".changes li")).to_contain_text("Paint from 56, 24 to 72, 40")


def test_a_change_that_cannot_be_made_is_dropped(blank, tmp_path):
    model = net.save_classifier(tmp_path / "net.onnx")
    with serving(model, net.save_picture(tmp_path / "0.png", 0), "--no-browser") as printed:
        page = blank.open(printed + "#changes=1:3;1:99").page
        expect(page.get_by_role("alert")).to_contain_text("no channel 99")
        expect(page.locator(".changes li")).to_have_text([f"Channel 3 off in {net.RELU}✕"])


def test_a_scan_must_be_of_this_model(tmp_path):
    case = make_case("segmenter", tmp_path)
    run_program("scan", case.path, tmp_path / "data", "-o", tmp_path / "scan")
    other = net.save_classifier(tmp_path / "other.onnx")
    for model, more, complaint in [
        (other, [tmp_path / "scan"], "another model"),
        (case.path, [tmp_path / "data"], "there is no scan here"),
        (case.path, [tmp_path / "scan", "-o", tmp_path / "report.html"], "a report cannot"),
    ]:
        done = run_program("view", model, case.picture, "--no-browser", "--scan", *more, status=2)
        assert complaint in done.stderr
