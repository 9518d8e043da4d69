"""Drives the viewer in Chromium. Values are checked against ONNX Runtime."""

from types import SimpleNamespace

import cnnscope
import numpy as np
import pytest
import viewer_support as net
from matplotlib import colormaps
from PIL import Image
from playwright.sync_api import expect
from support import run_program
from viewer_support import serving


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewer")
    model = net.save_classifier(folder / "net.onnx")
    first, second = (net.save_picture(folder / f"{i}.png", i) for i in range(2))
    values = [net.reference(model, picture) for picture in (first, second)]
    return SimpleNamespace(model=model, first=first, second=second, values=values)


@pytest.fixture(scope="module")
def address(files):
    with serving(files.model, files.first, "--preprocess", "unit", "--no-browser") as printed:
        yield printed


@pytest.fixture
def viewer(blank, address):
    return blank.open(address)


def names(page):
    return page.locator(".row .name").all_inner_texts()


def test_overview_shows_order_skips_and_sampling(viewer):
    page = viewer.page
    assert names(page)[:5] == [net.STEM, net.RELU, net.POOL, "block", "conv"]
    expect(page.locator(".wiring .skip")).to_have_count(1)
    assert page.locator(".row .chip").all_inner_texts()[:3] == ["1 silent", "↓ 2×", "1 silent"]
    expect(page.locator(".row", has_text="Resize")).to_contain_text("↑ 2×")
    assert len(np.unique(viewer.pixels(".strip canvas")[..., 1])) > 50
    page.locator(".ribbon svg").click(position={"x": 5, "y": 60})
    expect(page.locator(".title h2")).to_have_text(net.STEM)


def test_blocks_fold_and_layers_are_found(viewer):
    page = viewer.page
    page.get_by_role("button", name="block", exact=True).click()
    expect(page.locator(".row")).to_have_count(8)
    page.get_by_text("Unfold all").click()
    expect(page.locator(".row")).to_have_count(11)  # The Flatten only reshapes, so it has no row.
    page.get_by_label("Find a layer").fill("RELU")
    expect(page.locator(".row .name")).to_have_text([net.RELU, "block/relu"])
    page.keyboard.press("Enter")
    expect(page.locator(".title h2")).to_have_text(net.RELU)


def test_names_stay_text(viewer):
    assert net.HOSTILE in names(viewer.page)
    expect(viewer.page.locator(".prediction", has_text="<b>bee</b>")).to_be_visible()
    viewer.open_layer(net.HOSTILE).page.reload()
    expect(viewer.page.locator(".title h2")).to_have_text(net.HOSTILE)
    assert viewer.page.evaluate("window.broken") is None


def test_layer_page_gives_facts_and_sorts(viewer, files):
    page = viewer.open_layer(net.RELU).page
    values = files.values[0][net.RELU]
    expect(page.locator(".facts")).to_contain_text("3×3, stride 1")
    expect(page.locator(".facts")).to_contain_text("1 of 8")
    expect(page.locator(".histogram .bin")).to_have_count(64)
    assert viewer.hover(net.DEAD, 0, 0) == (0, f"channel {net.DEAD} (silent) at 0, 0")
    for order, key in [
        ("strength", (values**2).mean((1, 2))),
        ("sparsity", (values == 0).mean((1, 2))),
    ]:
        page.get_by_label("Sort").select_option(order)
        shown = [int(viewer.settle().hover(cell, 0, 0)[1].split()[1]) for cell in range(3)]
        assert shown == list(np.argsort(-key, kind="stable")[:3])


def test_maps_are_drawn_in_the_chosen_colours_and_scale(viewer, files):
    page = viewer.open_layer(net.WIDE).page
    values = files.values[0][net.WIDE]
    for scale, colours, span in [("channel", "viridis", values[0]), ("layer", "magma", values)]:
        page.get_by_label("Scale").select_option(scale)
        page.get_by_label("Colours").select_option(colours)
        row = viewer.settle().pixels(".grid canvas")
        centres = ((np.arange(8) + 0.5) * (len(row) - 20) / 8).astype(int)
        want = colormaps[colours]((values[0] - span.min()) / np.ptp(span), bytes=True)
        assert np.abs(row[np.ix_(centres, centres)] - want).max() <= 6


def test_scrolling_reaches_the_last_channel(viewer, files):
    last = viewer.open_layer(net.WIDE).page.locator(".grid canvas").last
    expect(last).to_have_attribute("width", "0")
    last.scroll_into_view_if_needed()
    expect(last).not_to_have_attribute("width", "0")
    assert viewer.hover(599, 7, 1, 8)[0] == pytest.approx(
        files.values[0][net.WIDE][599, 7, 1], abs=1e-5
    )


def test_kernels(viewer):
    page = viewer.open_layer(net.INNER).page
    expect(page.locator(".facts")).to_contain_text("147 k")  # 16 * 16 * 8 * 8 * 9 multiply-adds
    maps = viewer.pixels(".grid canvas")
    page.get_by_role("button", name="kernels").click()
    expect(page.locator(".caption")).to_contain_text("8 filters of 3×3 over 8 inputs")
    assert not np.array_equal(viewer.pixels(".grid canvas"), maps)


def test_hovering_gives_the_value_and_the_field(viewer, files):
    value, place = viewer.open_layer(net.INNER).hover(3, 5, 9, 16)
    assert value == pytest.approx(files.values[0][net.INNER][3, 5, 9], abs=1e-5)
    assert place == "channel 3 at 5, 9"
    assert viewer.outline() == (7, 15, 8, 8)
    viewer.hover(3, 0, 15, 16)
    assert viewer.outline() == (0, 27, 5, 5)


def test_clicking_projects_and_overlays(viewer, files):
    values = files.values[0][net.SUM][4]
    page = viewer.open_layer(net.SUM).click(4, 5, 9, 16).page
    expect(page.locator(".unit h3")).to_have_text("Channel 4 at 5, 9")
    patch = np.asarray(Image.open(files.first))[7:15, 15:23]
    assert np.abs(viewer.pixels(".projection canvas")[..., :3] - patch).max() <= 1
    guided = viewer.pixels(".projection figure + figure canvas")
    page.get_by_role("button", name="deconvnet").click()
    assert not np.array_equal(viewer.settle().pixels(".projection figure + figure canvas"), guided)
    assert guided.shape == (8, 8, 4) and np.ptp(guided[..., :3]) > 50
    page.get_by_role("button", name="Overlay").click()
    expect(page.locator(".overlay")).to_be_visible()
    assert np.corrcoef(viewer.pixels(".overlay")[..., 3].ravel(), values.ravel())[0, 1] > 0.99


def test_predictions_and_their_grad_cam(viewer, files):
    scores = files.values[0]["scores"]
    best = viewer.page.locator(".prediction").first
    chance = 100 / np.exp(scores - scores.max()).sum()
    expect(best).to_have_text(f"{net.CLASSES[scores.argmax()]}{chance:.1f}%")
    best.click()
    expect(viewer.page.locator(".method")).to_have_text(f"Grad-CAM at {net.WIDE}")
    weights = net.dense_weights(files.model)[:, scores.argmax()]
    want = np.maximum(np.tensordot(weights, files.values[0][net.WIDE], 1), 0)
    # Every fourth pixel of the input is the centre of one of the layer's positions.
    drawn = viewer.pixels(".large .overlay")[:-4:4, :-4:4, 3]
    assert np.corrcoef(drawn.ravel(), want[:-1, :-1].ravel())[0, 1] > 0.9


def test_the_colour_bar_has_numbers_only_for_a_shared_scale(viewer, files):
    page = viewer.open_layer(net.RELU).page
    expect(page.locator(".legend")).to_have_text("lowesthighest of each map")
    page.get_by_label("Scale").select_option("layer")
    highest = files.values[0][net.RELU].max()
    expect(page.locator(".legend")).to_have_text(f"0{highest:.3g} in every map")


def test_scores_are_named_and_start_with_the_highest(viewer, files):
    scores = files.values[0]["scores"]
    viewer.open_layer("scores")
    places = [viewer.hover(cell, 0, 0, 1)[1] for cell in range(4)]
    assert places == [f"channel {i} ({net.CLASSES[i]})" for i in np.argsort(-scores)]
    expect(viewer.page.locator(".facts")).not_to_contain_text("stride")


def test_a_guess_points_at_no_option_beside_its_menu(blank, files):
    with serving(files.model, files.first, "--no-browser") as printed:
        note = blank.open(printed).page.locator(".settings .warning", has_text="preprocessing")
        expect(note).to_contain_text("only a guess")
        expect(blank.page.locator(".pictures .warning")).to_have_text("preprocessing guessed")
        expect(note).not_to_contain_text("--preprocess")


@pytest.mark.parametrize("event", ["drop", "paste"])
def test_another_picture_updates_everything(viewer, files, event):
    before = viewer.open_layer(net.STEM).page.locator(".predictions").inner_text()
    viewer.send_file(event, files.second)
    expect(viewer.page.locator(".pictures")).to_contain_text("1.png")
    assert viewer.hover(1, 4, 6)[0] == pytest.approx(files.values[1][net.STEM][1, 4, 6], abs=1e-5)
    assert np.array_equal(viewer.pixels(".input")[..., :3], Image.open(files.second))
    assert viewer.page.locator(".predictions").inner_text() != before
    viewer.page.keyboard.press("Escape")
    expect(viewer.page.locator(".row .chip").first).to_have_text("1 silent")
    assert len(np.unique(viewer.pixels(".strip canvas")[..., 1])) > 50


def test_preprocessing_is_shown_and_changed(viewer, files):
    page = viewer.open_layer(net.STEM).page
    expect(page.locator(".settings")).to_contain_text("preprocessing: unit")
    page.get_by_label("Preprocessing").select_option("raw")
    expect(page.locator(".settings")).to_contain_text("preprocessing: raw")
    want = net.reference(files.model, files.first, scale=1)[net.STEM][1, 4, 6]
    assert viewer.settle().hover(1, 4, 6)[0] == pytest.approx(want, abs=1e-3)


def test_two_pictures_side_by_side(viewer, files):
    page = viewer.page
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Compare…").click()
    chooser.value.set_files(files.second)
    expect(page.locator(".frame")).to_have_count(2)
    viewer.open_layer(net.STEM)
    for part, values in enumerate(files.values):
        value = viewer.hover(1, 4, 6, part=part, parts=2)[0]
        assert value == pytest.approx(values[net.STEM][1, 4, 6], abs=1e-5)
    viewer.click(1, 4, 6, parts=2)
    expect(page.locator(".projection")).to_have_count(2)
    page.get_by_label("Stop comparing").click()
    expect(page.locator(".frame")).to_have_count(1)
    viewer.send_file("dragover", files.second)
    expect(page.get_by_text("Drop to compare")).to_be_visible()
    viewer.send_file("drop", files.second, "[data-place=beside]")
    expect(page.locator(".frame")).to_have_count(2)


def test_keyboard(viewer, files):
    page = viewer.page

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
            viewer.settle()

    press("ArrowDown", "ArrowDown", "Enter")
    expect(page.locator(".title h2")).to_have_text(net.RELU)
    press("]", "[", "[", "ArrowRight", "ArrowRight", "Enter", "o")
    y, x = divmod(files.values[0][net.STEM][1].argmax(), net.SIDE)
    expect(page.locator(".unit h3")).to_have_text(f"Channel 1 at {y}, {x}")
    expect(page.locator(".overlay")).to_be_visible()
    press("k")
    expect(page.locator(".caption")).to_contain_text("picture's colours")
    press("?")
    expect(page.get_by_role("dialog")).to_be_visible()
    press("Escape", "Escape", "Escape", "/")
    expect(page.locator(".rows")).to_be_visible()
    expect(page.get_by_label("Find a layer")).to_be_focused()


def test_the_address_keeps_the_view(viewer):
    page = viewer.open_layer(net.SUM).click(4, 5, 9, 16).page
    page.get_by_label("Sort").select_option("strength")
    page.wait_for_url("**sort=strength*")
    page.reload()
    expect(page.locator(".unit h3")).to_have_text("Channel 4 at 5, 9")
    expect(page.get_by_label("Sort")).to_have_value("strength")
    page.go_back()
    expect(page.locator(".rows")).to_be_visible()


def test_themes_and_saving(viewer):
    page = viewer.page
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 14, 20)")
    with page.expect_download() as download:
        page.keyboard.press("s")
    assert download.value.suggested_filename == "net.onnx-overview.png"
    assert Image.open(download.value.path()).getpixel((1100, 150))[:3] == (13, 14, 20)

    page.get_by_label("Light or dark").click()
    viewer.open_layer(net.WIDE)
    with page.expect_download() as download:
        page.get_by_label("Save as PNG").click()
    saved = np.asarray(Image.open(download.value.path()).convert("RGB")).astype(int)
    assert len(saved) > 4000 and tuple(saved[-2, -2]) == (245, 245, 248)
    assert np.ptp(saved[-100, 350:420], axis=1).mean() > 40, "the last row of maps is in colour"


def test_errors_are_shown_in_the_page(viewer, address, tmp_path):
    page = viewer.page
    (tmp_path / "notes.txt").write_text("not a picture")
    viewer.send_file("drop", tmp_path / "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt: ")
    page.get_by_label("Dismiss").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    viewer.open(address + "#run=999")
    expect(page.get_by_role("alert")).to_contain_text("no longer held")
    expect(page.locator(".pictures")).to_contain_text("0.png")
    viewer.open(address + "#layer=nothing")
    expect(page.get_by_role("alert")).to_contain_text("no layer 'nothing'")


def test_nothing_sticks_out_on_a_phone(viewer):
    viewer.page.set_viewport_size({"width": 390, "height": 800})
    expect(viewer.page.locator(".rows.narrow")).to_be_visible()
    viewer.open_layer(net.STEM)
    assert viewer.page.evaluate("document.documentElement.scrollWidth") == 390
    expect(viewer.page.locator(".frame")).to_be_in_viewport()


def test_the_offline_report(blank, files, tmp_path):
    report = tmp_path / "report.html"
    run_program(
        "view", files.model, files.first, "--preprocess", "unit", "-o", report, "--megabytes", 0.07
    )
    page = blank.open(report.as_uri()).page
    expect(page.locator(".page-head")).to_contain_text("only the strongest channels")
    expect(page.get_by_text("Compare…")).to_have_count(0)
    expect(page.locator(".verdict")).to_contain_text(
        net.CLASSES[files.values[0]["scores"].argmax()]
    )
    values = files.values[0][net.INNER][3]
    value = blank.open_layer(net.INNER).hover(3, 5, 9, 16, exact=False)[0]
    assert value == pytest.approx(values[5, 9], abs=float(np.ptp(values)) / 100)
    assert blank.outline() == (7, 15, 8, 8)
    expect(page.locator(".facts")).to_contain_text("Kernel3×3")
    expect(blank.click(3, 5, 9, 16).page.locator(".overlay")).to_be_visible()
    page.keyboard.press("k")
    expect(page.locator(".caption")).to_contain_text("8 filters")
    blank.open(report.as_uri() + "#layer=wide")
    expect(page.locator(".caption")).to_contain_text("strongest of 600 channels")
    blank.send_file("drop", files.second)
    expect(page.get_by_role("alert")).to_contain_text("A report cannot run the model")


def test_the_report_in_a_notebook(blank, files):
    blank.page.set_content(cnnscope.load(files.model).view(files.first)._repr_html_())
    frame = blank.page.frame_locator("iframe")
    frame.get_by_title(net.HOSTILE).click()
    expect(frame.locator(".title h2")).to_have_text(net.HOSTILE)
    expect(frame.locator(".grid")).to_have_attribute("data-cells", "8")
