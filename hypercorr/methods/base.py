"""The two phases that every method has."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from hypercorr.backbone import Backbone

IGNORE = 255


class Method(nn.Module, ABC):
    """Segments queries from labelled supports. Training, evaluation and `Segmenter` all use these two calls.

    Images are uint8 and may lie on any device. The backbone moves and normalises them, and may answer from a cache.
    """

    default_backbone: ClassVar[str]
    default_size: ClassVar[int]
    needs_training: ClassVar[bool] = False
    default_tfi: ClassVar[str] = "none"

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    @abstractmethod
    def prepare(self, images: Tensor, labels: Tensor, classes: int = 1) -> Any:
        """Do all the work that needs no query, for B independent episodes of K supports.

        images [B, K, 3, H, W]; labels [B, K, H, W] uint8, with 0 for background, 1 to `classes`, and `IGNORE`.
        """

    @abstractmethod
    def predict(self, prepared: Any, queries: Tensor) -> Tensor:
        """queries [N, 3, H, W] → float32 logits [N, 1 + classes, H, W], background first.

        Query i belongs to episode i, or every query to the one episode if B is 1. No query affects another.
        """
