"""The one place that decides what the pixels of a mask mean.

A *key* is what a pixel holds in one file: an index, a grey level or a packed colour. A *value* is what that stands
for in the whole set of masks. A *label* is 0, a class's position from 1, or `IGNORE`.

`label_maps.read_label_maps` shows the steps in order:

1. Each mask is looked at alone. `pixels` decodes it, with `transparency` for painted layers. `soft` finds blurred
   or JPEG edges, and `paints` makes them hard. `specks` finds loose pixels. `survey` keeps a summary of it all.
2. `meaning` decides from all the surveys together, and from the user's `class_names`. It drops `strays`, reads keys
   as indices or colours (`values`), finds the `background`, aligns masks that were `written` by fewshot and perhaps
   `resaved`, joins numbered `objects`, settles whether `white` is a class or ignored, and names each value (`naming`).
3. `encoding` numbers the classes, and makes a `lookup` for each mask, which turns its keys into labels.

`reading` is the short way for the benchmarks, whose masks are known to be binary. `arrays` and `colours` are tools.
"""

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
