"""Saves a module as a user would, with torch.export, and beside it what PyTorch computes."""

from collections import Counter

import numpy as np
import torch
from torch.utils import _pytree


def trained_looking(module):
    """Fresh networks have zeros and ones where a wrong importer should show."""
    with torch.no_grad():
        for name, values in [*module.named_parameters(), *module.named_buffers()]:
            is_learnt = name.endswith(("running_mean", "bias", "weight", "gamma", "gain", "token"))
            if name.endswith("running_var"):
                values.uniform_(0.5, 1.5)
            elif is_learnt and values.is_floating_point() and values.min() == values.max():
                values.data = values + 0.1 * torch.randn_like(values)
    return module.eval()


def hooked_values(module, x):
    """The input, each module's result where that is one tensor, and the model's outputs."""
    values, calls = {"input": x.numpy().copy()}, Counter()

    def keep(name, result):
        if isinstance(result, torch.Tensor):
            layer = f"{name}_{calls[name]}" if calls[name] else name
            values[f"module {layer}"] = result.float().numpy().copy()
        calls[name] += 1

    hooks = [
        part.register_forward_hook(lambda _module, _inputs, result, name=name: keep(name, result))
        for name, part in module.named_modules()
        if name
    ]
    with torch.no_grad():
        outputs = [y for y in _pytree.tree_leaves(module(x.clone())) if torch.is_tensor(y)]
    for hook in hooks:
        hook.remove()
    return values | {f"output {i}": y.float().numpy() for i, y in enumerate(outputs)}


def export_with_hooks(module, example, stem, decomposed=False, run_on=None):
    """Writes STEM.pt2 and STEM.npz. With `run_on`, the batch and the size are left open."""
    shapes = None if run_on is None else [dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)]
    program = torch.export.export(module, (example.clone(),), dynamic_shapes=shapes)
    torch.export.save(program, f"{stem}.pt2")
    if decomposed:
        torch.export.save(program.run_decompositions(), f"{stem}.decomposed.pt2")
    np.savez(f"{stem}.npz", **hooked_values(module, example if run_on is None else run_on))
