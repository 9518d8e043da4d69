"""Exports from PyTorch against its own values. Slow.

CNNSCOPE_EXPORTS may name a folder in which to keep the exports between runs.
"""

import os
from pathlib import Path

import cnnscope
import pytest
from pt2_support import check_against_hooks
from support import SHARED, run_python

pytestmark = pytest.mark.slow


def exports(script, python, scratch):
    folder = Path(os.environ.get("CNNSCOPE_EXPORTS", scratch), script)
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run_python("-W", "ignore", Path(__file__).with_name(f"{script}.py"), folder, python=python)
        (folder / "done").touch()
    return sorted(folder.glob("*.pt2"))


def test_operators(torch_python, tmp_path):
    paths = exports("pt2_operators", torch_python, tmp_path)
    assert len(paths) >= 50
    for path in paths:
        check_against_hooks(path)


def test_families_match_their_forward_hooks(torch_python, tmp_path):
    paths = exports("pt2_families", torch_python, tmp_path)
    assert len(paths) >= 60
    for path in paths:
        layers, unnamed = check_against_hooks(path)
        # A module that computes nothing, or only weights, leaves no layer.
        assert len(unnamed) < len(layers) / 2, path.name


def test_checkpoints_and_the_lines_that_convert_them(torch_python, tmp_path):
    script = Path(__file__).with_name("checkpoint_checks.py")
    done = run_python(script, python=torch_python, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("checked\n", "")


def published(name, picture, torch_python, folder):
    path = SHARED / "zoo" / picture
    if not path.exists():
        pytest.skip(f"{path} is absent")
    run_python(
        "-m", "cnnscope", "convert", f"hf:{name}", "-o", folder / "m.pt2", python=torch_python
    )
    return cnnscope.load(folder / "m.pt2"), path


def test_detr_finds_and_explains_the_dog(torch_python, tmp_path):
    model, picture = published(
        "facebook/detr-resnet-50", "dog_bicycle_truck.jpg", torch_python, tmp_path
    )
    assert {"dog", "bicycle", "truck"} <= {box.label for box in model.predict(picture).boxes}
    why = model.explain(picture, class_index="dog")
    assert why.box == pytest.approx((131, 220, 310, 540), abs=12)
    x0, y0, x1, y1 = map(int, why.box)
    assert why.heat[y0:y1, x0:x1].mean() > 3 * why.heat.mean()


def test_a_vit_looks_at_the_animal_that_is_asked_for(torch_python, tmp_path):
    model, picture = published(
        "google/vit-base-patch16-224", "cats_and_dogs.jpg", torch_python, tmp_path
    )
    for name, spans in (("Egyptian cat", [(0.1, 0.36), (0.7, 0.9)]), ("Pembroke", [(0.48, 0.78)])):
        heat = model.explain(picture, class_index=name).heat
        across = heat.max(0).argmax() / heat.shape[1]
        assert any(left < across < right for left, right in spans), name
