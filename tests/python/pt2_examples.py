"""Writes the two small files in pt2/, with PyTorch's values, for test_pt2.py.

Run it with an interpreter that has PyTorch and cnnscope.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import cnnscope
import numpy as np
import torch
from pt2_export import hooked_values, trained_looking
from torch import nn
from torch.nn import functional as F

FOLDER = Path(__file__).with_name("pt2")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(6, 6, 3, padding=1, groups=2)
        self.norm = nn.GroupNorm(2, 6)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.norm(self.relu(self.conv(x)))
        y += x
        return self.relu(y)


class Segmenter(nn.Module):
    """SegNet's way up, and writes in place that later reads of their base must see."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.Hardswish(True)
        )
        self.stem[0].to(memory_format=torch.channels_last)
        self.pool = nn.MaxPool2d(2, return_indices=True)
        self.block = Block()
        self.unpool = nn.MaxUnpool2d(2)
        self.up = nn.ConvTranspose2d(6, 4, 3, 2, 1, 1)
        self.fc = nn.Linear(6, 5)

    def forward(self, image):
        pooled, where = self.pool(self.stem(image))
        features = self.block(pooled)
        mixed = self.unpool(features, where) * 2
        early = mixed[:, 1:5]
        mixed[:, :2] = mixed[:, 4:] + 1
        mixed.transpose(1, 3)[..., ::2].tanh_()
        mask = F.interpolate(self.up(features), image.shape[2:], mode="bilinear")
        if image.shape[2] % 2 == 0:
            mask = mask + early
        return {"mask": mask, "logits": self.fc(F.adaptive_avg_pool2d(mixed, 1).flatten(1))}


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.pretrained_cfg = {
            "input_size": (3, 16, 16),
            "mean": (0.4, 0.5, 0.6),
            "std": (0.2, 0.3, 0.25),
            "crop_pct": 0.8,
            "label_names": ["ant", "bee", "cat"],
        }
        self.patches = nn.Conv2d(3, 8, 4, 4)
        self.token = nn.Parameter(torch.randn(1, 1, 8))
        self.nothing = nn.Identity()
        self.encoder = nn.TransformerEncoderLayer(8, 2, 12, activation="gelu", batch_first=True)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        tokens = self.patches(x).roll((1, -1), (2, 3)).flatten(2).transpose(1, 2)
        tokens = self.encoder(
            self.nothing(torch.cat([self.token.expand(len(x), -1, -1), tokens], 1))
        )
        with torch.no_grad():
            later = torch.ones(17, 17, dtype=torch.bool).tril(-8)
        return self.head(self.attention(tokens, tokens, tokens, attn_mask=later)[0][:, 0])


def without_paths(entries):
    return {key: entries[key] for key in entries if key not in ("stack_trace", "from_node")}


def keep(name, module, x, exported):
    """Compresses the descriptions, and leaves out paths and the pickled example."""
    with zipfile.ZipFile(exported) as source, zipfile.ZipFile(FOLDER / f"{name}.pt2", "w") as copy:
        for entry in source.namelist():
            data = b"" if "sample_inputs" in entry else source.read(entry)
            if entry.endswith("models/model.json"):
                data = json.dumps(json.loads(data, object_hook=without_paths))
            method = zipfile.ZIP_DEFLATED if entry.endswith(".json") else zipfile.ZIP_STORED
            copy.writestr(zipfile.ZipInfo(entry), data, method)
    values = hooked_values(module, x)
    output = module(x.requires_grad_())
    (output["logits"] if isinstance(output, dict) else output)[:, 1].sum().backward()
    np.savez_compressed(FOLDER / f"{name}.npz", gradient=x.grad.numpy(), **values)


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.pt2")
        segmenter = trained_looking(Segmenter())
        half = torch.export.Dim("half", min=2, max=32)
        shapes = [{0: torch.export.Dim.DYNAMIC, 2: torch.export.Dim.DYNAMIC, 3: 2 * half}]
        example = torch.randn(2, 3, 12, 16)
        torch.export.save(torch.export.export(segmenter, (example,), dynamic_shapes=shapes), path)
        keep("segmenter", segmenter, torch.randn(1, 3, 8, 10), path)

        transformer = trained_looking(Transformer())
        cnnscope.convert(transformer, path)
        keep("transformer", transformer, torch.randn(2, 3, 16, 16), path)
