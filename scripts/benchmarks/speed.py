"""Speed and memory, beside the textbook oracle and released PATNet. Run it on an idle machine."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import speed_costs
import tyro
from PIL import Image

from episodes.catalog import open_dataset

Part = Literal["episode", "evaluate", "train", "scaling", "large", "segment", "adaptation", "normalizers", "recipes"]
Row = list[str]

EVALUATION_EPISODES = 1200
TRAINING_BATCH = 8
COMPARISON = ["", "released", "ours", "ratio", "GFLOP", "time over limit"]


@dataclass(frozen=True)
class Benchmark:
    released: Path | None = None
    """A folder that holds released PATNet (slei109/PATNet)."""
    datapath: Path = Path("datasets")
    """Holds the chest X-rays and VOCdevkit; only evaluate, train and large read it."""
    parts: tuple[Part, ...] = ("episode",)
    """What to measure."""
    device: Literal["cpu", "cuda"] = "cpu"

    def job(self, name: str, **arguments: Any) -> dict[str, Any]:
        """Run one job in a new process with an empty cache; "seconds" is from its start to its end."""
        command = [sys.executable, str(Path(__file__).with_name("speed_jobs.py")), name, json.dumps(arguments)]
        with tempfile.TemporaryDirectory() as cache:
            started = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"FEWSHOT_CACHE": cache})
            seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(done.stderr or f"{name} was killed, probably for lack of memory.")
        return dict(json.loads(done.stdout.splitlines()[-1]), seconds=seconds)

    def command(self, *words: object) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as out:
            return self.job("our_command", arguments=[*map(str, words), "--logpath", out, "--device", self.device])

    def theirs(self, name: str, **arguments: Any) -> dict[str, Any]:
        if not self.released:
            return {}
        return self.job(f"released_{name}", folder=str(self.released.resolve()), device=self.device, **arguments)

    def ours(
        self, precision: str = "auto", backbone: str = "resnet50", size: int = 400, shots: int = 1, tfi: str = "none"
    ) -> Any:
        repeats = max(2, self.repeats * 3 * 400**2 // (shots * size**2))
        shape = {"backbone": backbone, "size": size, "shots": shots, "repeats": repeats}
        return self.job("our_episode", device=self.device, precision=precision, tfi=tfi, **shape)

    @property
    def repeats(self) -> int:
        return 20 if self.device == "cuda" else 5

    @cached_property
    def rates(self) -> dict[str, float]:
        return {p: self.job("throughput", device=self.device, precision=p)["rate"] for p in ("float32", "auto")}

    @cached_property
    def arithmetic(self) -> dict[str, float]:
        return self.job("our_training_arithmetic", device=self.device)

    def compare(self, what: str, theirs: float | None, ours: float, gflop: float, precision: str = "auto") -> Row:
        against = [f"{theirs:.4g} s", f"{ours:.4g} s", f"{theirs / ours:.1f}×"] if theirs else ["", f"{ours:.4g} s", ""]
        return [what, *against, f"{gflop:,.0f}", f"{ours / (gflop / self.rates[precision]):.1f}×"]

    def episode(self) -> Iterator[Row]:
        shape = {"backbone": "resnet50", "size": 400}
        exact = self.ours("float32")
        one = self.theirs("episode", shots=1, repeats=2 * self.repeats, **shape).get("episode")
        default, several = self.ours(), self.ours(shots=5)
        five = self.theirs("episode", shots=5, repeats=self.repeats // 2, **shape).get("episode")
        yield COMPARISON
        yield self.compare("1-shot episode, float32", one, exact["episode"], exact["episode_gflop"], "float32")
        yield self.compare("1-shot episode", one, default["episode"], default["episode_gflop"])
        adapted = self.ours(tfi="support")
        yield self.compare("1-shot episode, `--tfi support`", one, adapted["episode"], adapted["episode_gflop"])
        yield self.compare("5-shot episode", five, several["episode"], several["episode_gflop"])
        yield self.compare("a further query", one, default["query"], default["query_gflop"])
        oracle = self.job("oracle_episode", device=self.device, repeats=self.repeats)["episode"]
        yield self.compare("1-shot episode, against the oracle", oracle, default["episode"], default["episode_gflop"])

    def evaluate(self) -> Iterator[Row]:
        # On a CPU the released code is too slow to run in full, and its remaining episodes are added at its pace.
        batch, count = (30, EVALUATION_EPISODES) if self.device == "cuda" else (1, 30)
        with tempfile.TemporaryDirectory() as data:
            images = self.write_lungs(Path(data), copies=1)
            theirs = self.theirs("evaluation", data=data, batch=batch, count=count)
            ours = self.evaluation(Path(data))
        gflop = images * self.arithmetic["features"] + EVALUATION_EPISODES * self.arithmetic["head"]
        yield COMPARISON
        yield self.compare("1,200 X-ray episodes", total(theirs, EVALUATION_EPISODES - count), ours["seconds"], gflop)

    def evaluation(self, data: Path) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as folder:
            untrained = ["train", "--datapath", str(self.datapath), "--steps", "0", "--logpath", folder]
            self.job("our_command", arguments=untrained)
            weights = Path(folder, "best.safetensors")
            flags = ("--load", weights, "--tfi", "none", "--episodes", EVALUATION_EPISODES)
            return self.command("evaluate", "--datapath", data, *flags)

    def train(self) -> Iterator[Row]:
        steps, their_steps = (600, 60) if self.device == "cuda" else (30, 3)
        voc = str((self.datapath / "VOCdevkit" / "VOC2012").resolve())
        theirs = self.theirs("training", voc=voc, batch=TRAINING_BATCH, count=their_steps * TRAINING_BATCH)
        ours = self.command("train", "--datapath", self.datapath, "--steps", steps, "--bsz", TRAINING_BATCH)
        count, their_total = steps * TRAINING_BATCH, total(theirs, (steps - their_steps) * TRAINING_BATCH)
        yield COMPARISON
        gflop = count * self.arithmetic["training"]
        yield self.compare(f"training on {count:,} episodes", their_total, ours["seconds"], gflop)
        used, their_use = ours["gigabytes"], theirs.get("gigabytes")
        their_cells = [f"{their_use:.1f} GB", f"{their_use / used:.1f}×"] if their_use else ["", ""]
        yield [f"its peak memory, batch {TRAINING_BATCH}", their_cells[0], f"{used:.1f} GB", their_cells[1], "", ""]

    def scaling(self) -> Iterator[Row]:
        yield ["backbone", "size", "shots", "episode", "further query", "GFLOP", "peak memory"]
        cases = [("resnet50", size, 1) for size in (200, 400, 600, 800)] + [("resnet50", 400, k) for k in (5, 20)]
        for backbone, size, shots in [*cases, ("resnet18", 400, 1), ("vgg16", 400, 1)]:
            ours = self.ours(backbone=backbone, size=size, shots=shots)
            times = [f"{ours[key]:.3g} s" for key in ("episode", "query")]
            yield [
                backbone,
                f"{size}²",
                str(shots),
                *times,
                f"{ours['episode_gflop']:.0f}",
                f"{ours['gigabytes']:.1f} GB",
            ]

    def large(self) -> Iterator[Row]:
        yield ["X-rays", "1,200 episodes", "peak memory"]
        with tempfile.TemporaryDirectory() as data:
            images = self.write_lungs(Path(data), copies=10)
            ours = self.evaluation(Path(data))
        yield [f"{images:,}", f"{ours['seconds']:.0f} s", f"{ours['gigabytes']:.1f} GB"]

    def segment(self) -> Iterator[Row]:
        columns = ["first fit", "1-shot fit", "5-shot fit", "query", "backbone pass"]
        yield ["precision", *columns]
        for precision in ("auto", "float32"):
            ours = self.job("default_method", device=self.device, precision=precision, repeats=2 * self.repeats)
            yield [precision, *(f"{ours[column]:.3g} s" for column in columns)]

    def adaptation(self) -> Iterator[Row]:
        return speed_costs.adaptation(self.device, self.repeats)

    def normalizers(self) -> Iterator[Row]:
        return speed_costs.normalizers(self.device, 2 * self.repeats)

    def recipes(self) -> Iterator[Row]:
        return speed_costs.recipes(self.device, self.repeats)

    def write_lungs(self, root: Path, copies: int) -> int:
        """The X-rays under the only names that the released code reads. Copies differ, so no cache can share them."""
        samples = open_dataset("lung", self.datapath).samples
        folders = [root / "LungSegmentation" / part for part in ("CXR_png", "masks")]
        for folder in folders:
            folder.mkdir(parents=True)
        for sample in samples:
            image, labels = sample.read(None)
            for copy in range(copies):
                Image.fromarray(image[..., 0] ^ copy).save(folders[0] / f"{sample.id}{copy}.png", compress_level=1)
                Image.fromarray(labels * 255).save(folders[1] / f"{sample.id}{copy}_mask.png", compress_level=1)
        return copies * len(samples)


def total(released: dict[str, Any], remaining: int) -> float | None:
    return released["seconds"] + remaining * released["further"] if released else None


def main() -> None:
    benchmark = tyro.cli(Benchmark, description=__doc__)
    print("GFLOP/s: {float32:,.0f} in float32, {auto:,.0f} by default".format(**benchmark.rates))
    for part in benchmark.parts:
        rows = getattr(benchmark, part)()
        header = next(rows)
        print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
        for row in rows:
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
