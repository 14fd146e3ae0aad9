"""Mapillary Vistas: a mask's indices count through the labels of the config file that comes with it."""

import re
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from episodes.annotations.base import mentions, reporting_malformed
from episodes.errors import InputError
from episodes.files.listing import files_ending, name_key
from episodes.files.text import read_json
from episodes.readers.streets.benchmark import StreetBenchmark, StreetLayout
from episodes.readers.streets.classes import Ids

# RobustNet's grouping of v1.2's labels, and the parts into which v2.0 divides those. The first match counts.
_CLASS_OF_LABEL = {
    "construction--flat--road": "road",
    "construction--flat--road-shoulder": "road",
    "marking*--crosswalk-zebra": None,
    "marking*": "road",
    "object--manhole": "road",
    "construction--barrier--curb": "sidewalk",
    "construction--flat--sidewalk": "sidewalk",
    "construction--structure--building": "building",
    "construction--structure--garage": "building",
    "construction--barrier--wall": "wall",
    "construction--barrier--fence": "fence",
    "object--support--pole": "pole",
    "object--support--utility-pole": "pole",
    "object--traffic-light*": "traffic light",
    "object--traffic-sign--*front": "traffic sign",
    "object--traffic-sign--information-parking": "traffic sign",
    "nature--vegetation": "vegetation",
    "nature--terrain": "terrain",
    "nature--sky": "sky",
    "human--person*": "person",
    "human--rider--*": "rider",
    "object--vehicle--car": "car",
    "object--vehicle--truck": "truck",
    "object--vehicle--bus": "bus",
    "object--vehicle--on-rails": "train",
    "object--vehicle--motorcycle": "motorcycle",
    "object--vehicle--bicycle": "bicycle",
}


def confirm(root: Path, mask: Path) -> bool:
    is_so_named = re.search("mapillary|vistas", name_key(root.resolve().name))
    return bool(is_so_named) or any(mentions(file, "construction--flat--road") for file in _configs(root).values())


def ids(config: str, root: Path) -> Ids:
    configs = _configs(root)
    if config not in configs:
        raise InputError(f"{root / config} is missing, and it names the masks' labels. Copy it from the download.")
    with reporting_malformed(configs[config], "Mapillary Vistas config"):
        return {index: _class_of(label["name"]) for index, label in enumerate(read_json(configs[config])["labels"])}


def _configs(root: Path) -> dict[str, Path]:
    return {name: file for file in files_ending(root, (".json",)) if (name := name_key(file.name)).startswith("config")}


def _class_of(label: str) -> str | None:
    return next((name for pattern, name in _CLASS_OF_LABEL.items() if fnmatchcase(label, pattern)), None)


BENCHMARK = StreetBenchmark(
    layouts=(
        StreetLayout("{split}/images/*.jpg", "{split}/v1.2/labels/*.png", partial(ids, "config_v1.2.json")),
        StreetLayout("{split}/images/*.jpg", "{split}/labels/*.png", partial(ids, "config.json")),
        StreetLayout(
            "{split}/images/*.jpg",
            "{split}/v2.0/labels/*.png",
            partial(ids, "config_v2.0.json"),
            notes=("the labels are those of v2.0, where published scores use v1.2",),
        ),
    ),
    train=("training",),
    test=("validation",),
    sizes=(18_000, 2_000),
    confirm=confirm,
)
