"""Results as text."""

from collections.abc import Sequence

from episodes.option_names import spell_option
from fewshot.evaluation.results import Comparison, Result
from fewshot.runs.console import align_columns

# More would push the rows off the screen. The report has them all.
MOST_CLASSES_PRINTED = 20


def format_score(value: float | None, deviation: float | None = None) -> str:
    return f"{value:.2f}" + ("" if deviation is None else f" ± {deviation:.2f}")


def gain(comparison: Comparison) -> str:
    return f"{comparison.miou_gain:+.2f} ± {comparison.miou_gain_margin:.2f}"


def make_printable(text: str) -> str:
    """With escapes for the bytes of file names that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def cells(result: Result) -> dict[str, str]:
    """A row by its headings. ± is the standard deviation over runs, and beside a gain half its interval."""
    miou = {"mIoU": format_score(result.miou, result.miou_std), "95% interval": f"± {result.miou_margin:.2f}"}
    gains = {f"gain over {each.logpath}": gain(each) for each in result.comparisons}
    if result.fb_iou is None:
        return {"target": result.benchmark, "images": str(result.episodes)} | miou | gains
    texts = {
        "benchmark": result.benchmark,
        "shots": str(result.nshot),
        "adaptation": str(result.adaptation),
        "episodes": f"{len(result.runs)} x {result.episodes}",
        "images": str(result.images) + (f" ({result.queries} as queries)" if result.queries < result.images else ""),
        **miou,
        "FB-IoU": format_score(result.fb_iou, result.fb_iou_std),
        "all-foreground mIoU": format_score(result.all_foreground_miou),
    }
    if alarms := result.false_alarms:
        texts["false alarms"] = f"{alarms.image_share:.1f}% of {alarms.images}, {alarms.pixel_share:.2f}% of pixels"
    return texts | gains


def explain(results: Sequence[Result]) -> list[str]:
    """The sentences below a table."""
    lines = ["The interval of mIoU comes from the distinct images, however often each is used."]
    if any(result.miou_std is not None for result in results):
        lines.append("A ± beside a score is its standard deviation over the runs.")
    if any(result.false_alarms for result in results):
        lines.append("False alarms are the images with no class in which one was marked, and the pixels marked.")
    for result in results:
        for other in result.comparisons:
            lines.append("A gain is in mIoU, with its paired 95% interval.")
            if other.adaptation != result.adaptation:
                lines.append(
                    f"The runs differ in adaptation, which is part of the gain: {other.logpath} has "
                    f"{spell_option('tfi', other.adaptation)}, and this run {spell_option('tfi', result.adaptation)}."
                )
    return list(dict.fromkeys(lines))


def list_headings(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(heading for result in results for heading in cells(result)))


def format_table(results: Sequence[Result]) -> str:
    rows = [columns := list_headings(results)]
    for result in results:
        classes = result.per_class if 1 < len(result.per_class) <= MOST_CLASSES_PRINTED else {}
        named = [cells(result), *({columns[0]: f"  {name}", "mIoU": f"{iou:.2f}"} for name, iou in classes.items())]
        rows += [[row.get(heading, "") for heading in columns] for row in named]
    rows = [list(map(make_printable, row)) for row in rows]
    lines = [*align_columns(rows), "", *map(make_printable, explain(results))]
    if notes := dict.fromkeys(make_printable(f"{each.benchmark}: {note}") for each in results for note in each.notes):
        lines += ["", "Notes:" if results[0].fb_iou is None else "Not comparable with published scores:", *notes]
    return "\n".join(lines)
