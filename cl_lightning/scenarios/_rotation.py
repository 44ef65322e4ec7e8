"""Gradual input drift."""

import torch
from torch import Tensor
from torch.nn import functional as F


def rotate(images: Tensor, degrees: Tensor) -> Tensor:
    """Turn each image anticlockwise about its centre by its own angle, filling the corners with zeros."""
    angles = torch.deg2rad(degrees.to(images.device, torch.float32))
    cos, sin, aspect = angles.cos(), angles.sin(), images.shape[2] / images.shape[3]
    maps = torch.stack([cos, -sin * aspect, 0 * cos, sin / aspect, cos, 0 * cos], 1).view(-1, 2, 3)
    grid = F.affine_grid(maps, list(images.shape), align_corners=False)
    turned = F.grid_sample(images.float(), grid, align_corners=False)
    return (turned if images.is_floating_point() else turned.round()).to(images.dtype)
