"""Total variation of a complex image."""

import torch
from torch import Tensor


def total_variation(field: Tensor, knee: float) -> tuple[Tensor, Tensor]:
    """Each tile's mean of sqrt(|∇field|² + knee²) − knee over a (tile, y, x) field, and its gradient.

    Written out, since autograd takes three times as long over it.
    """
    down, right = field[:, 1:, :-1] - field[:, :-1, :-1], field[:, :-1, 1:] - field[:, :-1, :-1]
    squares = torch.view_as_real(down).square().addcmul_(torch.view_as_real(right), torch.view_as_real(right))
    size = (squares[..., 0] + squares[..., 1]).add_(knee**2).sqrt_()
    value = (size - knee).mean((1, 2))
    inverse = size.mul_(size[0].numel()).reciprocal_().to(field.dtype)
    gradient = torch.zeros_like(field)
    gradient[:, 1:, :-1] = down.mul_(inverse)
    gradient[:, :-1, 1:] += right.mul_(inverse)
    gradient[:, :-1, :-1] -= down.add_(right)
    return value, gradient
