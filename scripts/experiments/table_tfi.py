"""Train PATNet, score each adaptation on the same episodes, and write the tables in docs/adaptation.md."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import tyro
from tables import DOMAINS, Experiment, gain, is_trained, loader, mean_miou, write_table

from episodes.files.atomic import write_json
from fewshot.checkpoints.file import LAST
from fewshot.models.build import build_model
from fewshot.settings import ModelSettings, TrainSettings
from fewshot.training.command import train
from hypercorr.adaptation import PaperSchedule, Search
from hypercorr.adaptation.anchors import LossCurve

META = {"maml": "MAML", "metasgd": "Meta-SGD"}
ROWS = ("none", "paper", "search", "support", *META)
COMPARED_EPISODES = 20


@dataclass(frozen=True, kw_only=True)
class Table(Experiment):
    logpath: Path = Path("logs/tfi")
    size: int = 256
    steps: int = 3000
    further_steps: int = 300
    """Of meta-training, and of plain training for the other rows, so that all have had the same."""
    episodes: tuple[int, int] = (200, 60)
    """With 1 and with 5 shots."""

    def train_once(self, name: str, steps: int, **changes: Any) -> Path:
        folder = self.logpath / name
        if not is_trained(folder, steps):
            data = {"datapath": self.datapath, "benchmark": "pascal", "size": self.size, "bsz": 4, "steps": steps}
            train(
                TrainSettings.from_keywords(
                    **data | changes, val_every=1000, val_episodes=200, logpath=folder, resume=True
                )
            )
        return folder / LAST

    def weights(self, row: str) -> Path:
        further = {"load": self.train_once("base", self.steps), "lr": 2e-4, "seed": 1}
        meta = row if row in META else None
        return self.train_once(meta or "plain", self.further_steps, meta=meta, **further)

    @torch.no_grad()
    def search_against_paper(self, precision: str) -> list[float]:
        """For each of some 1-shot episodes, the search's loss over that of the paper's schedule."""
        path = self.logpath / "scores" / f"search-against-paper-{precision}.json"
        if not path.exists():
            model = build_model(ModelSettings.from_keywords(load=self.weights("paper"), precision=precision))
            method: Any = model.adapting("paper").method
            ratios = []
            for episode in (each for domain in DOMAINS for each in self.episodes_of(domain, 1, COMPARED_EPISODES)):
                batch = loader(self.size).batch([episode])
                prepared = method.prepare(batch.supports, batch.support_masks)
                loss = LossCurve(method, prepared, method.pyramid(batch.queries))
                search, paper = (loss(each.choose(loss, method.anchors[0])) for each in (Search(), PaperSchedule()))
                ratios.append(search / paper)
            write_json(path, ratios)
        return list(json.loads(path.read_text()))

    def run(self) -> None:
        sets = dict(zip((1, 5), self.episodes, strict=True))
        scores = {
            (row, shots): self.on_domains(row, self.weights(row), tfi_of(row), shots, count)
            for row in self.wanted(ROWS)
            for shots, count in sets.items()
        }
        ratios = {each: self.search_against_paper(each) for each in ("float32", "auto") if self.wanted(["search"])}
        if self.only:
            return
        rows = [["shots", "", *DOMAINS.values(), "mean", "over `none`"]]
        for shots in sets:
            none = scores["none", shots]
            for row in ROWS:
                ours, label = scores[row, shots], f"`support` after {META[row]}" if row in META else f"`{row}`"
                cells = [f"{each.miou:.1f}" for each in ours]
                over = "" if row == "none" else gain(ours, none)
                rows.append([str(shots), label, *cells, f"{mean_miou(ours):.1f}", over])
        write_table("adaptation.md", "scores", rows)
        rows = [["`--precision`", "episodes", "the search's loss is no higher", "at most 0.01% higher"]]
        for precision, each in ratios.items():
            shares = (sum(ratio <= limit for ratio in each) / len(each) for limit in (1, 1.0001))
            rows.append([precision, str(len(each)), *(f"{share:.0%}" for share in shares)])
        write_table("adaptation.md", "search against paper", rows)


def tfi_of(row: str) -> str:
    return "support" if row in META else row


if __name__ == "__main__":
    tyro.cli(Table, description=__doc__).run()
