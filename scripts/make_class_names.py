"""Writes ImageNet's and COCO's class names, as torchvision has them, into a C++ table, and
ImageNet's WordNet numbers into another.

Needs torchvision and timm: python scripts/make_class_names.py
"""

import json
import textwrap
from pathlib import Path

from timm.data import ImageNetInfo
from torchvision.models import ResNet50_Weights
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

TABLE = Path(__file__).resolve().parents[1] / "src" / "model" / "class_names.inc"
IDS = TABLE.parents[1] / "features" / "scan" / "imagenet_ids.inc"
NOTICE = "// Written by scripts/make_class_names.py. Terms: THIRD_PARTY.md.\n"


def constant(name: str, classes: list[str]) -> str:
    """One string, since an array of them would be relocated at every start."""
    assert not any("|" in each for each in classes)
    lines = textwrap.wrap("|".join(classes), 94, drop_whitespace=False)
    literals = "".join(f"\n    {json.dumps(line)}" for line in lines)
    return f"constexpr std::string_view {name} ={literals};\n"


if __name__ == "__main__":
    imagenet = ResNet50_Weights.IMAGENET1K_V1.meta["categories"]
    coco = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
    used = [name for name in coco if name not in ("__background__", "N/A")]
    assert (len(imagenet), len(coco), len(used)) == (1000, 91, 80)
    TABLE.write_text(
        NOTICE
        + constant("kImageNetNames", imagenet)
        + constant("kCoco80Names", used)
        + constant("kCoco91Names", ["background", *coco[1:]])
    )
    IDS.write_text(NOTICE + constant("kImageNetIds", ImageNetInfo("imagenet-1k").label_names()))
