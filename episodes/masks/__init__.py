"""The one place that decides what the pixels of a mask mean."""

from episodes.masks.encoding import MAX_CLASSES
from episodes.masks.label_maps import LabelMaps, read_label_maps
from episodes.masks.reading import check_same_shape, read_binary_mask, resize_labels

__all__ = [
    "MAX_CLASSES",
    "LabelMaps",
    "check_same_shape",
    "read_binary_mask",
    "read_label_maps",
    "resize_labels",
]
