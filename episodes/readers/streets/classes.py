"""The 19 classes, and the ids that stand for them in several data sets."""

from collections.abc import Mapping

from episodes.dataset import IGNORE
from episodes.readers.closed_set.table import ClassTable

Ids = Mapping[int, str | None]
"""The class of every id that a data set's masks may hold; None where it is ignored."""

_LABEL_ID_AND_COLOUR = {
    "road": (7, (128, 64, 128)),
    "sidewalk": (8, (244, 35, 232)),
    "building": (11, (70, 70, 70)),
    "wall": (12, (102, 102, 156)),
    "fence": (13, (190, 153, 153)),
    "pole": (17, (153, 153, 153)),
    "traffic light": (19, (250, 170, 30)),
    "traffic sign": (20, (220, 220, 0)),
    "vegetation": (21, (107, 142, 35)),
    "terrain": (22, (152, 251, 152)),
    "sky": (23, (70, 130, 180)),
    "person": (24, (220, 20, 60)),
    "rider": (25, (255, 0, 0)),
    "car": (26, (0, 0, 142)),
    "truck": (27, (0, 0, 70)),
    "bus": (28, (0, 60, 100)),
    "train": (31, (0, 80, 100)),
    "motorcycle": (32, (0, 0, 230)),
    "bicycle": (33, (119, 11, 32)),
}

STREET_CLASSES = ClassTable(
    names=tuple(_LABEL_ID_AND_COLOUR),
    values=tuple(range(len(_LABEL_ID_AND_COLOUR))),
    colours=tuple(colour for _, colour in _LABEL_ID_AND_COLOUR.values()),
    ignored=(IGNORE,),
    own_colours=True,
)

# Cityscapes ends at 33. GTA5 writes licence plates, which are -1 there, as 34.
LABEL_IDS: Ids = dict.fromkeys(range(35)) | {value: name for name, (value, _) in _LABEL_ID_AND_COLOUR.items()}
TRAIN_IDS: Ids = {**dict(enumerate(STREET_CLASSES.names)), IGNORE: None}
