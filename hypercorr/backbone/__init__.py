"""A frozen network that turns images into feature maps."""

from hypercorr.backbone.caching import KeptFeatures
from hypercorr.backbone.frozen import Backbone

__all__ = ["Backbone", "KeptFeatures"]
