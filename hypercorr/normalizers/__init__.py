"""Feature normalizers, for the taps of an episode and for ordinary segmentation networks."""

from hypercorr.normalizers.adapter import Adapter
from hypercorr.normalizers.base import Factory, Normalizer, Place, record_losses
from hypercorr.normalizers.fitting import fit_masks, needs_masks
from hypercorr.normalizers.inspection import Covariances, covariances
from hypercorr.normalizers.isw import ISW
from hypercorr.normalizers.losses import Losses
from hypercorr.normalizers.pyramid import PyramidNormalizer
from hypercorr.normalizers.rescale import match_pretrained
from hypercorr.normalizers.resnet import insert_normalizers
from hypercorr.normalizers.statistics import instance_norm
from hypercorr.normalizers.style_jitter import jitter_style
from hypercorr.normalizers.table import NORMALIZERS

__all__ = [
    "ISW",
    "NORMALIZERS",
    "Adapter",
    "Covariances",
    "Factory",
    "Losses",
    "Normalizer",
    "Place",
    "PyramidNormalizer",
    "covariances",
    "fit_masks",
    "insert_normalizers",
    "instance_norm",
    "jitter_style",
    "match_pretrained",
    "needs_masks",
    "record_losses",
]
