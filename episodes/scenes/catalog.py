"""Opening a set of scenes, from its folder or a folder above it."""

import os
from pathlib import Path

from episodes.dataset import Split
from episodes.errors import InputError
from episodes.files.locate import MAX_DEPTH
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.readers.custom import CUSTOM
from episodes.readers.source import require_split
from episodes.scenes import plain
from episodes.scenes.class_table import ClassTable
from episodes.scenes.scene import SceneSet
from episodes.scenes.streets.benchmark import locate
from episodes.scenes.streets.reading import open_street
from episodes.scenes.streets.table import BENCHMARKS

SCENE_SETS = (*BENCHMARKS, CUSTOM)
_MOST_LISTED = 10


def open_scenes(
    datapath: str | os.PathLike,
    split: Split,
    benchmark: str | None = None,
    options: LabelOptions = DEFAULT_LABEL_OPTIONS,
    classes: ClassTable | None = None,
) -> SceneSet:
    """One split of a set, labelled by `classes` if a checkpoint gives them. Only `custom` heeds `options`."""
    require_split(split)
    if benchmark not in (None, *SCENE_SETS):
        raise InputError(f"There is no benchmark {benchmark!r}. Choose one of {', '.join(SCENE_SETS)}.")
    path = Path(datapath).expanduser()
    wanted = {name: entry for name, entry in BENCHMARKS.items() if benchmark in (None, name)}
    streets = locate(wanted, path, is_named=benchmark is not None)
    if len(streets) > 1:
        raise InputError(f"{path} holds several data sets. Choose one with --benchmark: {', '.join(streets)}.")
    if streets:
        return open_street(*streets.popitem(), split, classes)
    folders = plain.plain_folders(path) if benchmark in (None, CUSTOM) else []
    if len(folders) > 1:
        lines = [f"{path} holds {len(folders)} labelled folders. Point --datapath at one:", *folders[:_MOST_LISTED]]
        raise InputError("\n  ".join(map(str, lines)))
    if not folders:
        raise _not_found(path, benchmark)
    return plain.open_plain(folders[0], split, options, classes)


def find_scene_sets(datapath: str | os.PathLike) -> list[str]:
    """The benchmarks under `datapath`; failing those, `custom` if there is a plain folder."""
    path = Path(datapath).expanduser()
    return list(locate(BENCHMARKS, path, is_named=False)) or ([CUSTOM] if plain.plain_folders(path) else [])


def _not_found(path: Path, benchmark: str | None) -> InputError:
    problem = f"holds no {benchmark or 'labelled'} data" if path.exists() else "does not exist"
    lines = [f"{path} {problem}. --datapath or a folder up to {MAX_DEPTH} levels below it must hold:"]
    for name in [benchmark] if benchmark else SCENE_SETS:
        if name == CUSTOM:
            lines += ["for your own data,", *(f"  {layout}" for layout in plain.LAYOUTS)]
        else:
            entry = BENCHMARKS[name]
            lines.append(f"for {name},")
            lines += [f"  {each.images} with {each.masks}".format(split=entry.test[0]) for each in entry.layouts]
    return InputError("\n".join(lines))
