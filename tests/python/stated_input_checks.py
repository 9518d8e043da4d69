"""What is fed to published models, against their own libraries' transforms.

test_live_torch.py runs this file. It downloads the models.
"""

import json
import shutil
import tempfile
import warnings
from pathlib import Path

import cnnscope
import numpy as np
import onnx
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import helper
from PIL import Image
from support import ROOT, run_program

CAT = ROOT / "examples/cat.jpg"
TIMM = [
    "resnet18.a1_in1k",
    "resnet50.a1_in1k",
    "efficientnet_b0.ra_in1k",
    "mobilenetv3_small_100.lamb_in1k",
    "convnext_tiny.fb_in1k",
]
TRANSFORMERS = {
    "microsoft/resnet-50": transformers.AutoModelForImageClassification,
    "google/vit-base-patch16-224": transformers.AutoModelForImageClassification,
    "facebook/dinov2-small": transformers.AutoModel,
}
PROCESSORS = (
    "ViT DeiT Beit Siglip DPT EfficientNet DINOv3ViT Pvt Segformer RTDetr ConvNext PoolFormer "
    "Levit Bit CLIP MobileNetV1 MobileNetV2 Detr ConditionalDetr DeformableDetr"
)
EXAMPLE = torch.zeros(1, 3, 224, 224)


def pictures():
    cat = Image.open(CAT)
    return [cat, cat.transpose(Image.Transpose.ROTATE_90).resize((1001, 1500))]


def levels_apart(model, transform):
    worst = 0
    for picture in pictures():
        layers = model.run(picture)
        want, fed = np.asarray(transform(picture)), layers.inputs[0][0]
        assert fed.shape == want.shape, (fed.shape, want.shape)
        assert not layers.preprocessing.guessed
        worst = max(worst, (np.abs(fed - want).max((1, 2)) * layers.preprocessing.std).max())
    return worst


def export(module, name, path):
    torch.onnx.export(module, (EXAMPLE,), path, dynamo=False)


def check(name, module, transform, files, folder):
    folder.mkdir()
    for file in files:
        shutil.copy(hf_hub_download(name, file), folder)
    export(module, name, folder / "model.onnx")
    for form, model in [
        ("live", cnnscope.load(module, EXAMPLE)),
        ("ONNX", cnnscope.load(folder / "model.onnx")),
    ]:
        apart = levels_apart(model, transform)
        said = "" if "dinov2" in name else model.explain(CAT, "gradient").target
        print(f"{name}, {form}: {apart:.2f} levels; {said}", flush=True)
        assert apart <= 2.01
        assert "dinov2" in name or "cat" in said or "tabby" in said
    run_program("maps", folder / "model.onnx", CAT, "-o", folder / "maps", "--layers", "*0")
    shutil.rmtree(folder)


def through(processor):
    return lambda picture: processor(picture, return_tensors="pt")["pixel_values"][0]


def check_defaults(folder):
    """A file that names only its class gets all of that class's defaults."""
    x, y = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [1, 3, "h", "w"]) for n in "xy"
    )
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "copy", [x], [y])
    onnx.save(helper.make_model(graph), folder / "copy.onnx")
    for kind in PROCESSORS.split():
        name = f"{kind}ImageProcessor"
        (folder / "preprocessor_config.json").write_text(json.dumps({"image_processor_type": name}))
        processor = getattr(transformers, f"{name}Pil", None) or getattr(transformers, name)
        apart = levels_apart(cnnscope.load(folder / "copy.onnx"), through(processor()))
        print(f"{name}: {apart:.2f} levels", flush=True)
        assert apart <= 2.01
    (folder / "preprocessor_config.json").unlink()


def main(folder):
    check_defaults(folder)
    for name in TIMM:
        module = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
        check(f"timm/{name}", module, transform, ["config.json"], folder / "model")
    for name, kind in TRANSFORMERS.items():
        transform = through(transformers.AutoImageProcessor.from_pretrained(name))
        files = ["config.json", "preprocessor_config.json"]
        check(name, kind.from_pretrained(name).eval(), transform, files, folder / "model")
    print("checked")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
