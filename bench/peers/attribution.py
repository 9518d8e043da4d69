"""The peers of the methods that take many passes: Captum, pytorch-grad-cam, and a loop for RISE."""

from typing import Any

import pytorch_grad_cam
import torch
from captum import attr
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

CAMS = {
    "gradcam++": "GradCAMPlusPlus",
    "eigencam": "EigenCAM",
    "scorecam": "ScoreCAM",
    "ablationcam": "AblationCAM",
}


def _cam(network: Any, layer: Any, x: Any, method: str, target: int, batch: int) -> Any:
    """The map before pytorch-grad-cam scales it. Eigen-CAM's keeps both of its signs."""
    with getattr(pytorch_grad_cam, CAMS[method])(network, [layer]) as cam:
        cam.batch_size = batch
        unscaled, weigh = [], cam.get_cam_image
        cam.get_cam_image = lambda *given: unscaled.append(weigh(*given)) or unscaled[0]  # type: ignore[func-returns-value]
        cam(x, [ClassifierOutputTarget(target)])
    return unscaled[0] if method == "eigencam" else unscaled[0].clip(0)


def explain(
    network: Any, layer: Any, x: Any, method: str, target: int, batch: int, masks: Any = None
) -> Any:
    """What cnnscope's method gives with its defaults, for one picture of 224 by 224."""
    if method in CAMS:
        return _cam(network, layer, x.clone().requires_grad_(), method, target, batch)
    if method == "integrated":
        found = attr.IntegratedGradients(network).attribute(
            x, target=target, internal_batch_size=batch
        )
        return found.numpy()
    if method == "occlusion":
        found = attr.Occlusion(network).attribute(
            x, (3, 32, 32), (3, 16, 16), target=target, perturbations_per_eval=batch
        )
        return found[:, 0].numpy()
    with torch.inference_mode():
        masks = torch.from_numpy(masks)
        chances = [network(x * part[:, None]).softmax(1)[:, target] for part in masks.split(batch)]
        return (torch.tensordot(torch.cat(chances), masks, 1) * 2 / len(masks))[None].numpy()
