"""What each query's outputs are called: masks/<stem>.png and overlays/<stem>.jpg."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from episodes.files.listing import name_key
from fewshot.outputs.queries import MASKS, OVERLAYS, absolute

# Disks allow 255 bytes in a name, of which the suffix takes four.
LONGEST_STEM_BYTES = 251


@dataclass(frozen=True)
class MaskFacts:
    """What the record keeps about a mask."""

    image: str
    """As it was named."""
    source: str
    """The image's absolute path."""
    image_hash: str | None
    areas: list[list[str]]
    """The mask's rows of areas.csv, from the `class` column on."""


def mask_name(stem: str) -> str:
    return f"{MASKS}/{stem}.png"


def overlay_name(stem: str) -> str:
    return f"{OVERLAYS}/{stem}.jpg"


def stem_of_mask(name: str) -> str:
    return name.removeprefix(f"{MASKS}/").removesuffix(".png")


def assign_stems(
    queries: Mapping[Path, Path], earlier: Mapping[str, MaskFacts], hashes: Mapping[Path, str | None]
) -> dict[Path, str]:
    """A stem for each query. One that has an `earlier` mask keeps its stem, so that edits stay with their image.

    `queries` gives each image's path below the folder that was named.
    """
    wanted = {file: name.with_suffix("").as_posix() for file, name in queries.items()}
    stems = find_earlier_stems(wanted, earlier, hashes)
    subfolder_of = {file.parent: PurePosixPath(stem).parent for file, stem in stems.items()}
    new = {file: stem for file, stem in wanted.items() if file not in stems}
    for file in new:
        if file.parent in subfolder_of:  # It goes where the other images of its folder went.
            new[file] = (subfolder_of[file.parent] / PurePosixPath(new[file]).name).as_posix()
    stems |= number_clashes(new, taken=set(map(name_key, earlier)))
    return {file: stems[file] for file in queries}


def find_earlier_stems(
    wanted: Mapping[Path, str], earlier: Mapping[str, MaskFacts], hashes: Mapping[Path, str | None]
) -> dict[Path, str]:
    """An image is known by its path or, if it was moved, by its file name and content."""
    stem_of_source = {facts.source: stem for stem, facts in earlier.items()}
    stems = {file: stem_of_source.pop(absolute(file)) for file in wanted if absolute(file) in stem_of_source}
    unclaimed = defaultdict(list)
    for source, stem in stem_of_source.items():
        unclaimed[Path(source).name, earlier[stem].image_hash].append(stem)
    for file in wanted:
        if file in stems or not hashes.get(file):
            continue
        alike = unclaimed[file.name, hashes[file]]
        moved = [stem for stem in alike if not Path(earlier[stem].source).exists()]
        if wanted[file] in alike or moved:
            stems[file] = wanted[file] if wanted[file] in alike else moved[0]
            alike.remove(stems[file])
    return stems


def number_clashes(wanted: Mapping[Path, str], taken: set[str]) -> dict[Path, str]:
    """Add -2, -3, … where two stems would be one name on a disk that ignores letter case."""
    reserved = set(map(name_key, wanted.values()))
    last_number: Counter[str] = Counter()
    stems = {}
    for file, plain in wanted.items():
        key, stem = name_key(plain), with_ending(plain, "")
        while name_key(stem) in taken or (name_key(stem) != key and name_key(stem) in reserved):
            last_number[key] = max(2, last_number[key] + 1)
            stem = with_ending(plain, f"-{last_number[key]}")
        taken.add(name_key(stem))
        stems[file] = stem
    return stems


def with_ending(stem: str, ending: str) -> str:
    """The stem is shortened if the disk could not hold its name otherwise."""
    folder, slash, name = stem.rpartition("/")
    while len(os.fsencode(name + ending)) > LONGEST_STEM_BYTES:
        name = name[:-1]
    return folder + slash + name + ending
