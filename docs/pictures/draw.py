"""Draw the manual's pictures from the folder of a demo: python docs/pictures/draw.py FOLDER"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

CAPTION, GAP = 30, 12


def save_row(name: str, panels: list[tuple[str, Image.Image]]) -> None:
    width, height = panels[0][1].size
    row = Image.new("RGB", (len(panels) * (width + GAP) - GAP, CAPTION + height), "white")
    for column, (caption, picture) in enumerate(panels):
        left = column * (width + GAP)
        ImageDraw.Draw(row).text((left, 4), caption, "black", ImageFont.load_default(17))
        row.paste(picture.convert("RGB"), (left, CAPTION))
    row.save(Path(__file__).with_name(name), quality=85)


def draw(demo: Path) -> None:
    def show(name: str) -> tuple[str, Image.Image]:
        return name, Image.open(demo / name)

    example = show("labelled/images/000.png")
    mask_name, mask = show("labelled/masks/000.png")
    brightened = Image.fromarray(np.array(mask) * 127)
    save_row("labelled.jpg", [example, (f"{mask_name}, brightened", brightened)])
    save_row("results.jpg", [show("scans/004.png"), show("results/masks/004.png"), show("results/overlays/004.jpg")])
    predicted = [("fewshot's result on another image", show(f"results/overlays/00{n}.jpg")[1]) for n in (1, 2)]
    save_row("example.jpg", [("One image", example[1]), ("Its mask", brightened), *predicted])


if __name__ == "__main__":
    draw(Path(sys.argv[1]))
