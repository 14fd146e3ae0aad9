"""Finding a data set's original files, given its folder or one above it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from episodes.errors import InputError
from episodes.files.locate import MAX_DEPTH, Listing, list_folder, list_folders_above, nearby_folders
from episodes.label_options import DEFAULT_LABEL_OPTIONS, LabelOptions
from episodes.option_names import spell_option
from episodes.readers import custom
from episodes.readers.reader import Reader
from episodes.readers.source import Source
from episodes.readers.table import READERS

NAMES = (*READERS, custom.CUSTOM)


def require_known(benchmark: str) -> None:
    if benchmark not in NAMES:
        raise InputError(f"There is no benchmark {benchmark!r}. Choose one of {', '.join(NAMES)}.")


def benchmark_folders(datapath: Path, benchmarks: Sequence[str]) -> dict[str, Source]:
    """The nearest folder of each of `benchmarks` that is there."""
    found: dict[str, Source] = {}
    for listing in nearby_folders(datapath):
        for name in benchmarks:
            reader = READERS[name]
            if name not in found and (layout := _recognize(reader, listing)):
                read = partial(reader.read, listing.path)
                found[name] = Source(
                    name=name, path=listing.path, layout=layout, splits=reader.splits, folds=reader.folds, read=read
                )
        if len(found) == len(benchmarks):
            break
    return found


def _recognize(reader: Reader, listing: Listing) -> str | None:
    try:
        return reader.recognize(listing)
    except OSError:  # It looked into someone else's private folder.
        return None


def find_folder(benchmark: str, datapath: Path, options: LabelOptions = DEFAULT_LABEL_OPTIONS) -> Source | None:
    require_known(benchmark)
    if not datapath.exists():
        return None
    if benchmark == custom.CUSTOM:
        return custom.find_custom_source(datapath, options)
    return benchmark_folders(datapath, [benchmark]).get(benchmark)


def _find_data_above(benchmarks: Sequence[str], datapath: Path) -> Path | None:
    """The benchmark's folder that `datapath` is inside, if any."""
    readers = [READERS[name] for name in benchmarks if name in READERS]
    listings = map(list_folder, list_folders_above(datapath, levels=2)[1:])
    return next((above.path for above in listings if any(_recognize(reader, above) for reader in readers)), None)


def not_found(benchmarks: Sequence[str], datapath: Path) -> InputError:
    """The error that shows the expected layouts."""
    what = f"no {benchmarks[0]} data" if len(benchmarks) == 1 else "no data set"
    lines = [f"{datapath} holds {what}." if datapath.exists() else f"{datapath} does not exist."]
    if above := _find_data_above(benchmarks, datapath):
        lines[0] += f" Did you mean {above}?"
    option = spell_option("datapath")
    for name in benchmarks:
        if name == custom.CUSTOM:
            lines += [f"For custom, {option} itself must hold:", *(f"  {layout}" for layout in custom.LAYOUTS)]
        else:
            lines.append(f"For {name}, {option} or a folder up to {MAX_DEPTH} levels below it must hold one of:")
            lines += [f"  {layout}" for layout in READERS[name].layouts]
    return InputError("\n".join(lines))
