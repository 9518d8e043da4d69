"""How quickly the viewer answers on ResNet-50, and follows a camera on MobileNetV2, in Chromium.

The browser is already running, as a user's is, and shares the cores with the server. Each time ends
when the frame that holds the result has been drawn.
"""

import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence

from harness import PROGRAM, ROOT, THREADS, heading, row
from networks import exported
from playwright.sync_api import Page, sync_playwright

ROUNDS = 9
STARTS = 6
# From seeing a new layer to clicking in it.
POINTING_MS = 500
CAMERA_SECONDS = 4
# Chromium's own test picture, at the rate of a usual camera.
CAMERA = ["--use-fake-device-for-media-stream=fps=30", "--use-fake-ui-for-media-stream"]
PICTURES = [ROOT / "examples" / name for name in ("coffee.jpg", "cat.jpg")]

# Gives the page `drawn`, which waits for its work and then for the frame that shows it.
DRAWN = """window.drawn = async () => {
    const busy = () => !document.body?.matches("[aria-busy=false]:not(.busy)");
    while (busy()) {
        await new Promise((done) => new MutationObserver((_, self) => done(self.disconnect()))
            .observe(document, {subtree: true, attributeFilter: ["aria-busy", "class"]}));
    }
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
}"""
DROP = """async (bytes) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "picture.jpg"));
    const start = performance.now();
    dispatchEvent(new DragEvent("drop", {dataTransfer}));
    await drawn();
    return performance.now() - start;
}"""
CLICK = """async (round) => {
    const grid = document.querySelector(".grid");
    const {left, top, width} = grid.getBoundingClientRect();
    const clientX = left + round * width / grid.dataset.columns + 40;
    const start = performance.now();
    grid.dispatchEvent(new MouseEvent("click", {clientX, clientY: top + 40}));
    await drawn();
    if (!document.querySelector(".unit:not([hidden]) .projection")) throw new Error("none");
    return performance.now() - start;
}"""
# The times to the new answer and maps, and to the new explanation.
SWITCH_OFF = """async (round) => {
    const grid = document.querySelector(".grid");
    const {left, top, width} = grid.getBoundingClientRect();
    const columns = Number(grid.dataset.columns);
    const clientX = left + (round % columns) * width / columns + 20;
    const clientY = top + Math.floor(round / columns) * grid.firstChild.offsetHeight + 20;
    const answered = new Promise((done) => new MutationObserver((_, own) => done(own.disconnect()))
        .observe(document.querySelector(".classes"), {subtree: true, childList: true}));
    const start = performance.now();
    grid.dispatchEvent(new MouseEvent("click", {clientX, clientY}));
    await answered;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const first = performance.now() - start;
    await drawn();
    if (document.querySelectorAll(".changes li").length !== round + 1) throw new Error("none");
    return [first, performance.now() - start];
}"""
# A frame counts when its answer has reached the screen.
FRAME_RATE = """async (seconds) => {
    let [frames, isNew] = [0, false];
    const observer = new MutationObserver(() => (isNew = true));
    observer.observe(document.querySelector(".classes"), {subtree: true, childList: true});
    const start = await new Promise(requestAnimationFrame);
    while (await new Promise(requestAnimationFrame) < start + 1000 * seconds) {
        frames += isNew;
        isNew = false;
    }
    observer.disconnect();
    return frames / seconds;
}"""
SCROLL = """async () => {
    const content = document.querySelector(".content");
    const times = [await new Promise(requestAnimationFrame)];
    while (content.scrollTop + content.clientHeight < content.scrollHeight - 1) {
        content.scrollTop += 60;
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, i) => time - times[i]);
}"""


def start(page: Page, model: object) -> tuple[subprocess.Popen[str], float]:
    """The server, and the milliseconds from its command to maps on the screen."""
    command = [PROGRAM, "view", model, PICTURES[1], "--no-browser", "--threads", THREADS]
    begin = time.perf_counter()
    server = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    assert server.stdout
    page.goto(server.stdout.readline().strip(), wait_until="commit")
    page.evaluate("drawn()")
    elapsed = 1000 * (time.perf_counter() - begin)
    assert page.evaluate("document.querySelector('.strip canvas').width") > 0
    return server, elapsed


def report(what: str, target: object, times: Sequence[float]) -> None:
    row(what, target, float(statistics.median(times)), float(max(times)))


def open_widest_layer(page: Page) -> None:
    page.get_by_label("Find a layer").fill("relu")
    page.locator(".row", has_text="7×7 × 2048").last.locator(".name").click()
    page.wait_for_selector(".grid[data-cells='2048']")


def first_click(page: Page) -> float:
    open_widest_layer(page)
    page.wait_for_timeout(POINTING_MS)
    return float(page.evaluate(CLICK, 0))


def measure_use(page: Page) -> None:
    def drops() -> list[float]:
        return [page.evaluate(DROP, list(PICTURES[i % 2].read_bytes())) for i in range(ROUNDS)]

    report("dropped picture to new overview", 150, drops())
    open_widest_layer(page)
    report("dropped picture to 2,048 new maps", 150, drops())
    report(
        "click in that layer to its projection",
        100,
        [page.evaluate(CLICK, i) for i in range(ROUNDS)],
    )
    frames = page.evaluate(SCROLL)
    late = sum(frame > 25 for frame in frames)
    report(f"a frame while scrolling them ({late} of {len(frames)} late)", 16.7, frames)


def measure_switching(page: Page) -> None:
    page.locator(".prediction").first.click()
    layers = page.get_by_label("Layer", exact=True)
    for which in ("last", "first"):
        if which == "first":
            layers.select_option(index=2)
        page.wait_for_selector(".ranking:has-text('Each channel')", timeout=300_000)
        page.wait_for_selector("body[aria-busy=false]:not(:has([aria-busy=true]))", timeout=300_000)
        answers, explanations = zip(
            *(page.evaluate(SWITCH_OFF, i) for i in range(ROUNDS)), strict=True
        )
        report(f"channel of the {which} maps switched off, to new answer and maps", 100, answers)
        report("the same, to the new explanation", "", explanations)
        page.get_by_text("Undo all").click()


def measure_camera(page: Page, model: object) -> None:
    def rate(what: str) -> None:
        page.wait_for_timeout(1000)
        row(what, 20, float(page.evaluate(FRAME_RATE, CAMERA_SECONDS)))

    heading("A camera of 30 frames a second, on MobileNetV2", "page", "target", "frames a second")
    server, _ = start(page, model)
    try:
        page.get_by_role("button", name="Camera").click()
        page.get_by_role("button", name="Pause").wait_for()
        rate("the overview")
        for shape in ("112×112 × 96", "7×7 × 1280"):
            page.get_by_label("Find a layer").fill("clip")
            page.locator(".row", has_text=shape).last.locator(".name").click()
            rate(f"a layer of {shape}")
        page.locator(".prediction").first.click()
        rate("a class's Grad-CAM and channels")
    finally:
        page.goto("about:blank")
        server.terminate()
        server.wait()


def main() -> None:
    model, mobile = exported(["resnet50", "mobilenet_v2"])
    heading("The viewer on ResNet-50 (ms)", "from and to", "target", "median", "slowest")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CAMERA)
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.add_init_script(DRAWN)
        starts, first_clicks = [], []
        for _ in range(STARTS):
            server, elapsed = start(page, model)
            starts.append(elapsed)
            try:
                if len(starts) < STARTS:
                    first_clicks.append(first_click(page))
                else:
                    report("command to first maps", 1000, starts)
                    report("first click of all, 0.5 s after its layer opens", 100, first_clicks)
                    measure_use(page)
                    measure_switching(page)
            finally:
                server.terminate()
                server.wait()
        measure_camera(page, mobile)


if __name__ == "__main__":
    main()
