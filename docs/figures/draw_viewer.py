"""Takes the manual's screenshots of the viewer, docs/images/viewer*.jpg, in Chromium.

usage: .venv/bin/python docs/figures/draw_viewer.py RESNET50.pt2 VIT.pt2

Run it from the repository's root. `python -m cnnscope convert` makes those files from
hf:timm/resnet50.a1_in1k and hf:google/vit-base-patch16-224.
"""

import shutil
import sys

from playwright.sync_api import Page, sync_playwright

sys.path.append("tests/python")
from viewer_support import Viewer, serving

CAT = "examples/cat.jpg"


def save(page: Page, name: str, height: int = 800) -> None:
    page.wait_for_timeout(1500)
    clip = {"x": 0, "y": 0, "width": 1280, "height": height}
    page.screenshot(path=f"docs/images/{name}.jpg", quality=85, clip=clip)


resnet, vit = sys.argv[1:]
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    viewer = Viewer(page)
    with serving(resnet, CAT, "--no-browser") as address:
        viewer.open(address).page.locator(".prediction").first.click()
        page.wait_for_selector(".ranking:has-text('Each channel')")
        viewer.settle().click(0, 0, 0, 1).click(1, 0, 0, 1)
        page.mouse.move(0, 0)
        save(page, "viewer")

        viewer.open(f"{address}#layer=layer1.0.conv2")
        page.mouse.move(*viewer.point(2, 22, 18, 56))
        save(page, "viewer-terms")
    with serving(vit, CAT, "--no-browser") as address:
        viewer.open(f"{address}#layer=vit.layers.4.layernorm_after")
        page.mouse.move(*viewer.on_picture(0.39, 0.39))
        save(page, "viewer-attention", 440)
