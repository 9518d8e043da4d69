"""`maps` on a .pt2 file, beside the same network as ONNX, whose normalisations are folded away.

usage: pt2.py
"""

from jobs import compare_formats
from networks import exported

NETWORKS = ("resnet50", "mobilenet_v2", "efficientnet_b0", "convnext_tiny")

if __name__ == "__main__":
    compare_formats(zip(exported(NETWORKS), exported(NETWORKS, ".pt2"), strict=True))
