"""A diagnosis as bars with intervals."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewshot.diagnosis.measures import Estimate
from fewshot.diagnosis.results import Diagnosis

LONGEST_NAME = 32  # A longer one would leave no room for the bars.
GAP = {"wspace": 0.06}


@matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False})
def write_plot(path: Path, diagnosis: Diagnosis) -> None:
    rows = diagnosis.results
    figure = Figure(figsize=(10, 2.2 + 0.4 * len(rows)), layout="constrained")
    figure.suptitle(f"Features of {diagnosis.backbone}, with 95% intervals")
    has_disfb = any(row.disfb for row in rows)
    panels = figure.subplots(1, bool(diagnosis.source) + has_disfb, sharey=True, squeeze=False, gridspec_kw=GAP)[0]
    panels[0].set_yticks(range(len(rows)), [shorten(row.label) for row in rows])
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    if diagnosis.source and (unshifted := rows[0].fid):
        draw_bars(panels[0], [row.fid for row in rows], "#a6c8e6", f"FID on {diagnosis.fid_images} images a side")
        draw_bars(panels[0], [row.fid_lower_bound for row in rows], "#3a7cb8", "lower bound")
        panels[0].axvline(unshifted.value, color="#555555", linestyle="--", linewidth=1, label="source against itself")
        panels[0].set_xlabel(f"FID against {shorten(diagnosis.source)}")
        figure.legend(loc="outside lower left", ncols=3, frameon=False)
    if has_disfb:
        draw_bars(panels[-1], [row.disfb for row in rows], "#e8a860")
        panels[-1].set_xlabel("DisFB (our definition): foreground against background")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The table and the JSON have the name in full.
        figure.savefig(path, format="png", dpi=130)


def draw_bars(axes: Axes, estimates: Sequence[Estimate | None], colour: str, label: str | None = None) -> None:
    known = {place: each for place, each in enumerate(estimates) if each}
    values, margins = [each.value for each in known.values()], [each.margin or 0 for each in known.values()]
    axes.barh(list(known), values, 0.6, xerr=margins, color=colour, capsize=3, label=label)
    for place in set(range(len(estimates))) - known.keys():
        axes.text(0.01, place, "not measured", color="#777777", va="center", transform=axes.get_yaxis_transform())
    axes.spines[["top", "right"]].set_visible(False)


def shorten(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else "…" + name[1 - LONGEST_NAME :]
