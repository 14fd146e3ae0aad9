"""Train DeepLabV3+ on CamVid by day with each normalizer, and with ReVT, and write the table in docs/closed-set.md."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tyro
from tables import Experiment, gain, is_trained, write_table

from episodes.catalog import open_closed_set
from fewshot import closed_set
from fewshot.checkpoints.file import LAST
from fewshot.closed_set.ensemble import Ensemble
from fewshot.closed_set.evaluation import score_images
from fewshot.evaluation.metrics import Scores
from fewshot.settings import EnsembleSettings
from fewshot.training.revt import MERGED

NORMALIZERS = ("in", "iw", "irw", "isw", "san", "saw", "san-saw")
RECIPES = ("a1", "a4", "a6")
TARGETS = ("day_test", "dusk")
VOID = 11


@dataclass(frozen=True, kw_only=True)
class Table(Experiment):
    datapath: Path = Path("datasets/CamVid")
    """Holds day_train, day_test and dusk."""
    logpath: Path = Path("logs/closed-set")
    backbone: str = "resnet18"
    size: int = 128
    steps: int = 600

    @property
    def flags(self) -> dict[str, Any]:
        data = {"datapath": self.datapath / "day_train", "ignore_index": VOID}
        schedule = {"steps": self.steps, "val_every": self.steps, "save_every": 200, "resume": True}
        return data | schedule | {"backbone": self.backbone, "size": self.size}

    def weights(self, row: str) -> list[Path]:
        if row in (*RECIPES, "merge", "ensemble"):
            folder = self.logpath / "revt"
            if not (folder / MERGED).exists():
                closed_set.revt(**self.flags, recipes=RECIPES, logpath=folder)
            members = {recipe: [folder / f"{place + 1}-{recipe}" / LAST] for place, recipe in enumerate(RECIPES)}
            return (members | {"merge": [folder / MERGED], "ensemble": [each for (each,) in members.values()]})[row]
        if not is_trained(self.logpath / row, self.steps):
            name, without_colour, _ = row.partition("-a2")
            changes = (
                {"seed": 1} if row == "seed1" else {"normalizer": name, "recipe": "a2" if without_colour else "default"}
            )
            closed_set.train(**self.flags, **changes, logpath=self.logpath / row)
        return [self.logpath / row / LAST]

    def score(self, model: Ensemble, target: str) -> Scores:
        return score_images(model, open_closed_set(self.datapath / target, "test", table=model.table), target)

    def run(self) -> None:
        labels = {"none": "baseline", "seed1": "baseline, another seed"} | {name: name.upper() for name in NORMALIZERS}
        labels |= {recipe: f"member {recipe}" for recipe in RECIPES} | {
            "merge": "their merge",
            "ensemble": "their ensemble",
        }
        labels |= {f"{row}-a2": f"{labels[row]}, no colour augmentation (a2)" for row in ("none", "isw")}
        scores = {}
        for row in self.wanted(labels):
            model = Ensemble.load(EnsembleSettings(load=tuple(self.weights(row))))
            scores[row] = [self.scores(f"{row}-{each}", partial(self.score, model, each)) for each in TARGETS]
        if self.only:
            return

        rows = [["", "steps", "day_test", "dusk", "dusk, over the baseline"]]
        for row, label in labels.items():
            steps = f"{len(RECIPES)} × {self.steps}" if row in ("merge", "ensemble") else str(self.steps)
            over = "" if row == "none" else gain(scores[row][1:], scores["none"][1:])
            rows.append([label, steps, *(f"{each.miou:.1f}" for each in scores[row]), over])
        members = [scores[recipe][1:] for recipe in RECIPES]
        rows.append(["the merge over its members' mean", "", "", "", gain(scores["merge"][1:], *members)])
        write_table("closed-set.md", "CamVid", rows)


if __name__ == "__main__":
    tyro.cli(Table, description=__doc__).run()
