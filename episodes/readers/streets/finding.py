"""Finding any street benchmark, and saying what was expected where there is none."""

from pathlib import Path

from episodes.errors import InputError
from episodes.files.locate import MAX_DEPTH
from episodes.option_names import spell_option
from episodes.readers.closed_set import folder
from episodes.readers.custom import CUSTOM
from episodes.readers.streets.benchmark import Located, locate
from episodes.readers.streets.table import STREETS

CLOSED_SETS = (*STREETS, CUSTOM)


def find_streets(datapath: Path, benchmark: str | None = None) -> dict[str, Located]:
    """All that `datapath` holds, or only `benchmark`."""
    wanted = {name: street for name, street in STREETS.items() if benchmark in (None, name)}
    return locate(wanted, datapath, is_named=benchmark is not None)


def explain_layouts(datapath: Path, benchmark: str | None) -> InputError:
    problem = f"holds no {benchmark or 'labelled'} data" if datapath.exists() else "does not exist"
    lines = [
        f"{datapath} {problem}. {spell_option('datapath')} or a folder up to {MAX_DEPTH} levels below it must hold:"
    ]
    for name in [benchmark] if benchmark else CLOSED_SETS:
        if name == CUSTOM:
            lines += ["for your own data,", *(f"  {layout}" for layout in folder.LAYOUTS)]
        else:
            street = STREETS[name]
            lines.append(f"for {name},")
            lines += [f"  {each.images} with {each.masks}".format(split=street.test[0]) for each in street.layouts]
    return InputError("\n".join(lines))
