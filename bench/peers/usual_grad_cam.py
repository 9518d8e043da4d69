"""Grad-CAM on ResNet-50 with pytorch-grad-cam, skipping the initialisation of weights.

usage: usual_grad_cam.py WEIGHTS PICTURE OUTPUT.png|OUTPUT.npy
"""

import sys

import cv2
import numpy as np
import torch
from pytorch_grad_cam import GradCAM
from pytorch_grad_cam.utils.image import preprocess_image, show_cam_on_image
from torchvision.models import resnet50

weights, picture, output = sys.argv[1:]
torch.set_num_threads(2)
with torch.device("meta"):
    network = resnet50()
network.load_state_dict(torch.load(weights, mmap=True), assign=True)
# Only the last block needs a graph for the way back.
network.eval().requires_grad_(False).layer4[-1].requires_grad_(True)

pixels = cv2.imread(picture)[..., ::-1].astype(np.float32) / 255
x = preprocess_image(cv2.resize(pixels, (224, 224)), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
with GradCAM(network, [network.layer4]) as cam:
    heat = cv2.resize(cam(x, None)[0], pixels.shape[1::-1])
    seen = cam.activations_and_grads
    if output.endswith(".npy"):
        maps, slopes = seen.activations[0].numpy(), seen.gradients[0].numpy()
        np.save(output, cam.get_cam_image(x, None, None, maps, slopes).clip(0))
    else:
        cv2.imwrite(output, show_cam_on_image(pixels, heat, use_rgb=True)[..., ::-1])
