"""Train PATNet alike with each normalizer, and with ReVT, and write the table in docs/normalizers.md."""

import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro
from tables import DOMAINS, Experiment, gain, is_trained, mean_miou, write_table

from fewshot.checkpoints.file import LAST
from fewshot.settings import RevtSettings, TrainSettings
from fewshot.training.command import train
from fewshot.training.revt import BRANCH_STEPS, MERGED, revt
from hypercorr.normalizers import NORMALIZERS

RECIPES = ("a1", "a4", "a6")
OTHER_SEEDS = {"none-seed1": 1, "none-seed2": 2}


@dataclass(frozen=True, kw_only=True)
class Table(Experiment):
    logpath: Path = Path("logs/normalizers")
    backbone: str = "resnet18"
    size: int = 192
    steps: int = 1000
    episodes: int = 200

    @property
    def flags(self) -> dict[str, Any]:
        model = {"datapath": self.datapath, "benchmark": "pascal", "backbone": self.backbone, "size": self.size}
        schedule = {"steps": self.steps, "bsz": 4, "val_every": self.steps, "val_episodes": 200, "save_every": 250}
        return model | schedule | {"recipe": "a1", "resume": True}

    def train_once(self, name: str, **changes: Any) -> Path:
        settings = TrainSettings(**self.flags | changes, logpath=self.logpath / name)
        if not is_trained(self.logpath / name, int(settings.steps or 0)):
            train(settings)
        return self.logpath / name / LAST

    def weights(self, row: str) -> Path:
        if row in ("none", "merge", *RECIPES):
            folder = self.logpath / "revt"
            if row == "none":
                return self.train_once("revt/warm-start")
            if not (folder / MERGED).exists():
                revt(RevtSettings(**self.flags, recipes=RECIPES, logpath=folder))
            return folder / MERGED if row == "merge" else folder / f"{RECIPES.index(row) + 1}-{row}" / LAST
        if row == "long":
            return self.train_once(row, steps=round(self.steps * (1 + len(RECIPES) * BRANCH_STEPS)))
        return (
            self.train_once(row, seed=OTHER_SEEDS[row]) if row in OTHER_SEEDS else self.train_once(row, normalizer=row)
        )

    def run(self) -> None:
        plain, adapted = {}, {}
        for row in self.wanted(["none", *OTHER_SEEDS, *NORMALIZERS, *RECIPES, "merge", "long"]):
            weights = self.weights(row)
            plain[row], adapted[row] = (
                self.on_domains(row, weights, tfi, 1, self.episodes) for tfi in ("none", "support")
            )
        if self.only:
            return

        def cells(label: str, row: str) -> list[str]:
            scores = [*(each.miou for each in plain[row]), mean_miou(plain[row])]
            over = "" if row == "none" else gain(plain[row], plain["none"])
            return [label, *(f"{score:.1f}" for score in scores), over, f"{mean_miou(adapted[row]):.1f}"]

        seeds = ["none", *OTHER_SEEDS]
        columns = zip(*([*(each.miou for each in plain[row]), mean_miou(plain[row])] for row in seeds), strict=True)
        spread = [f"{statistics.stdev(column):.1f}" for column in columns]
        adapted_spread = f"{statistics.stdev(mean_miou(adapted[row]) for row in seeds):.1f}"
        members = [plain[recipe] for recipe in RECIPES]
        rows = [
            ["", *DOMAINS.values(), "mean", "over `none`", "mean with `--tfi support`"],
            cells("`none`", "none"),
            *(cells(f"`none`, seed {seed}", row) for row, seed in OTHER_SEEDS.items()),
            ["deviation between seeds", *spread, "", adapted_spread],
            *(cells(f"`{name}`", name) for name in NORMALIZERS),
            *(cells(f"branch {recipe} of `none`", recipe) for recipe in RECIPES),
            cells("their merge", "merge"),
            cells("one run of equal total length", "long"),
            ["the merge over its members' mean", "", "", "", "", gain(plain["merge"], *members), ""],
        ]
        write_table("normalizers.md", "episodic scores", rows)


if __name__ == "__main__":
    tyro.cli(Table, description=__doc__).run()
