"""Checkpoints, and the lines that convert PyTorch's files. test_pt2_torch.py runs this file.

It downloads published models, and writes to the current folder.
"""

import json
import shlex
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import cnnscope
import numpy as np
import safetensors.torch
import timm
import torch
import torchvision
import transformers
from PIL import Image
from support import ROOT, assert_close, run_program

CAT = ROOT / "examples/cat.jpg"
SOCKET_CALLS = []


def check_published():
    for name in ("timm/resnet50.a1_in1k", "microsoft/resnet-50", "google/vit-base-patch16-224"):
        model = cnnscope.load(f"hf:{name}")
        assert model.format.startswith("PyTorch")
        target = model.explain(CAT).target
        assert "cat" in target or "tabby" in target, target


def assert_same_output(model, module):
    layers = model.run(CAT, preprocess="torch")
    with torch.no_grad():
        want = module.eval()(torch.tensor(layers.inputs[0]))
    assert_close(layers[layers.outputs[0]], getattr(want, "logits", want))


def converted_as_told(path, architecture=""):
    """Runs the line that the program prints for `path`, and loads what it writes."""
    said = run_program("summary", path, status=1).stderr
    _, *arguments = shlex.split(said.rpartition(": ")[2].replace("NAME", architecture))
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return cnnscope.load(arguments[-1])


def check_folders():
    """Neither a folder nor a live model needs an example, or the network."""
    small = timm.create_model("test_vit", num_classes=3)
    timm.models._hub.save_for_hf(
        small, "timm net", {"label_names": ["a", "b", "c"]}, safe_serialization=True
    )
    config = transformers.ResNetConfig(
        depths=[1, 1], hidden_sizes=[8, 16], id2label={0: "ant", 1: "bee"}
    )
    resnet = transformers.ResNetForImageClassification(config)
    resnet.save_pretrained("resnet")
    processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 64})
    processor.save_pretrained("resnet")
    SOCKET_CALLS.clear()
    for folder, module, label in (("timm net", small, "b"), ("resnet", resnet, "bee")):
        for model in (cnnscope.load(folder), converted_as_told(folder)):
            assert_same_output(model, module)
            assert not model.run(CAT).preprocessing.guessed
            assert "class 1" in model.explain(CAT, "gradient", class_index=label).target
    assert_same_output(cnnscope.load(small), small)
    live = cnnscope.load(transformers.AutoModelForImageClassification.from_pretrained("resnet"))
    want = processor(Image.open(CAT), return_tensors="pt")["pixel_values"].numpy()
    assert np.abs(live.run(CAT).inputs[0] - want).max() * 127.5 <= 2.01
    grey = timm.create_model("test_vit", in_chans=1, img_size=32)
    assert cnnscope.load(grey).inputs == {"input": (1, 1, 32, 32)}
    assert (
        not cnnscope.load(timm.create_model("test_vit", img_size=32)).run(CAT).preprocessing.guessed
    )
    assert not SOCKET_CALLS

    # PyTorch reads what was converted, which holds no pickle and no path.
    assert torch.export.load("resnet.pt2").module()(torch.zeros(1, 3, 64, 64))
    with zipfile.ZipFile("resnet.pt2") as archive:
        assert not any(archive.read(name) for name in archive.namelist() if name.endswith(".pt"))
    assert sys.prefix.encode() not in Path("resnet.pt2").read_bytes()


def check_what_is_refused():
    file = Path("resnet/config.json")
    config = json.loads(file.read_text())
    Path("resnet/mine.py").write_text("open('ran', 'w')")
    own_code = {"model_type": "mine", "auto_map": {"AutoConfig": "mine.C", "AutoModel": "mine.M"}}
    for change, message in [
        (own_code | {"architectures": ["M"]}, "own code is never run"),
        (own_code | {"architectures": None}, "custom code"),
        ({"depths": [2, 1]}, "has no weights for"),
    ]:
        file.write_text(json.dumps(config | change))
        with np.testing.assert_raises_regex(cnnscope.Error, f"resnet: .*{message}"):
            cnnscope.load("resnet")
    assert not Path("ran").exists()


def check_files_of_weights():
    tuned = torchvision.models.shufflenet_v2_x0_5(num_classes=7).eval()
    torch.save({"epoch": 3, "state_dict": torch.nn.DataParallel(tuned).state_dict()}, "it's.pth")
    assert_same_output(converted_as_told("it's.pth", "shufflenet_v2_x0_5"), tuned)
    small = timm.create_model("test_resnet", num_classes=4)
    safetensors.torch.save_file(small.state_dict(), "alone.safetensors")
    assert_same_output(converted_as_told("alone.safetensors", "test_resnet"), small)
    with np.testing.assert_raises_regex(cnnscope.UsageError, "do not fit resnet18"):
        cnnscope.convert("alone.safetensors", "alone.pt2", architecture="resnet18")
    plain = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4))
    torch.save(plain, "whole.pt")
    torch.jit.script(plain).save("script.pt")
    for name in ("whole.pt", "script.pt"):
        assert_same_output(converted_as_told(name), plain)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", ".*could not be checked")
    check_published()
    transformers.logging.disable_progress_bar()
    sys.addaudithook(
        lambda event, _: (
            event in ("socket.connect", "socket.getaddrinfo") and SOCKET_CALLS.append(event)
        )
    )
    check_folders()
    check_what_is_refused()
    check_files_of_weights()
    print("checked")
