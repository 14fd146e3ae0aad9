"""Training-free segmentation: a ridge regression from frozen support tokens to their labels, applied to the query's."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hypercorr.methods.base import Method


class Ridge(Method):
    """The default method. It has no parameters of its own."""

    default_backbone = "vit_small_patch14_dinov2.lvd142m"
    default_size = 448

    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Tensor:
        """images [B, K, 3, H, W], labels [B, K, H, W] → coefficients [B, D, 1 + classes]."""
        return torch.stack([self._fit(*episode, classes) for episode in zip(images, labels, strict=True)])

    def predict(self, prepared: Tensor, queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → logits [N, 1 + classes, H, W]."""
        grid = self._tokens(queries)
        tokens = grid.flatten(2).mT
        scores = tokens @ prepared
        scores = 0.2 * scores + 0.8 * (tokens @ tokens.mT / 0.1).softmax(-1) @ scores
        return 8 * F.interpolate(scores.mT.unflatten(2, grid.shape[2:]), queries.shape[2:], mode="bicubic")

    def _tokens(self, images: Tensor) -> Tensor:
        """images [N, 3, H, W] → unit tokens [N, D, h, w]."""
        taps = self.backbone(images)[-4:]
        maps = [F.interpolate(F.normalize(tap.float()), taps[0].shape[2:], mode="bilinear") for tap in taps]
        return F.normalize(torch.cat(maps, 1))

    def _fit(self, images: Tensor, labels: Tensor, classes: int) -> Tensor:
        """images [K, 3, H, W], labels [K, H, W] → coefficients [D, 1 + classes]."""
        grid = self._tokens(images)
        masks = labels.to(grid.device)[:, None] == torch.arange(1 + classes, device=grid.device)[:, None, None]
        shares = F.adaptive_avg_pool2d(masks.float(), grid.shape[2:]).movedim(1, -1).flatten(0, 2)
        shares = shares * shares.mean(0).clamp_min(1e-6) ** -0.25
        shares = shares * 1024 / shares.sum().clamp_min(1e-6)
        tokens = grid.movedim(1, -1).flatten(0, 2)
        gram = tokens.T @ (tokens * shares.sum(1, keepdim=True))
        gram.diagonal().add_(0.5)
        return torch.cholesky_solve(tokens.T @ shares, torch.linalg.cholesky_ex(gram).L)
