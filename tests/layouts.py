"""Tiny generated data sets, in each layout that users have, dirt and lists included.

Each function writes under `root` and returns `root`, which serves as `--datapath`; they can share one root. Every
class of every split has at least six images, enough for five shots, and is painted in `colour_of(its name)`.
"""

import shutil
import zlib

import numpy as np
from PIL import Image

from episodes.readers.pascal_files import CLASSES as PASCAL_CLASSES

HEIGHT, WIDTH = 48, 64
BACKGROUND = (20, 20, 20)
FSS_CLASSES = {"trn": ("fountain", "taxi"), "val": ("handcuff", "mortar"), "test": ("bus", "peregine_falcon")}
ISIC_CLASSES = ("nevus", "melanoma", "seborrheic_keratosis")
ISIC_IMAGES, ISIC_MASKS = "ISIC2018_Task1-2_Training_Input", "ISIC2018_Task1_Training_GroundTruth"
# In the order of the prepared folders.
LAND = {
    "agriculture": (255, 255, 0),
    "urban": (0, 255, 255),
    "rangeland": (255, 0, 255),
    "forest": (0, 255, 0),
    "water": (0, 0, 255),
    "barren": (255, 255, 255),
}
TILE = 32


def colour_of(name):
    return np.random.default_rng(zlib.crc32(name.encode())).integers(90, 256, 3)


def paint(labels, names):
    """The image for labels that count through `names`."""
    colours = np.full((256, 3), BACKGROUND, np.uint8)
    colours[1 : len(names) + 1] = [colour_of(name) for name in names]
    return colours[labels]


def box(number, height=HEIGHT, width=WIDTH):
    """0/1 labels: a rectangle of a quarter of the area, at a place that depends on `number`."""
    labels = np.zeros((height, width), np.uint8)
    top, left = number * 5 % (height // 2), number * 7 % (width // 2)
    labels[top : top + height // 2, left : left + width // 2] = 1
    return labels


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, quality=95, subsampling=0)


def save_lines(path, lines, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}{end}" for line in lines).encode())


def pascal_download(root, sbd=True):
    """60 train and 60 val images of two classes each. The last 20 train masks are SBD's, which also has val images."""
    from scipy.io import savemat

    voc, extra = root / "VOCdevkit/VOC2012", root / "benchmark_RELEASE/dataset"
    for name, labels in _pascal_images(root):
        if not name.startswith("2008"):
            mask = Image.fromarray(labels)
            mask.putpalette([128 * (index >> bit & 1) + index // 8 for index in range(256) for bit in range(3)])
            save(voc / f"SegmentationClass/{name}.png", mask)
        if sbd and not name.startswith("2007"):
            save(extra / f"img/{name}.jpg", paint(labels, PASCAL_CLASSES))
            (extra / "cls").mkdir(exist_ok=True)
            savemat(extra / f"cls/{name}.mat", {"GTcls": {"Segmentation": labels % 255}})
    return root


def pascal_prepared(root):
    for name, labels in _pascal_images(root):
        save(root / f"VOCdevkit/VOC2012/SegmentationClassAug/{name}.png", labels % 255 if "2008" in name else labels)
    return root


def _pascal_images(root):
    """Write the photos and lists, and return each id with its labels: 2007 is train, 2008 SBD's and 2009 val."""
    voc, images, lists = root / "VOCdevkit/VOC2012", [], {}
    for number in range(120):
        name = f"{2007 if number < 40 else 2008 if number < 60 else 2009}_{number:06}"
        first, second = number % 20 + 1, (number + 7) % 20 + 1
        labels = np.hstack([box(number, width=WIDTH // 2) * first, box(number + 1, width=WIDTH // 2) * second])
        labels[-1] = 255
        save(voc / f"JPEGImages/{name}.jpg", paint(labels, PASCAL_CLASSES))
        images.append((name, labels))
        for index in (first, second):
            path = root / f"splits/pascal/{'trn' if number < 60 else 'val'}/fold{(index - 1) // 5}.txt"
            lists.setdefault(path, []).append(f"{name}__{index:02}")
    for path, lines in lists.items():
        save_lines(path, lines)
    for split, year in (("train", "2007"), ("val", "2009")):
        save_lines(voc / f"ImageSets/Segmentation/{split}.txt", [name for name, _ in images if name.startswith(year)])
    return images


def fss_download(root, folder="fewshot_data/fewshot_data"):
    """Two classes a split, of eight pairs; bus/3.png has another size, and peregine_falcon/8.png is a photograph."""
    for split, names in FSS_CLASSES.items():
        save_lines(root / f"splits/fss/{split}.txt", names, end="\r\n" if split == "test" else "\n")
        for name in names:
            for number in range(1, 9):
                save(root / folder / name / f"{number}.jpg", paint(box(number), [name]))
                save(root / folder / name / f"{number}.png", np.dstack([box(number) * (1, 255)[number % 2]] * 3))
    save(root / folder / "bus/3.png", box(3).repeat(2, axis=0).repeat(3, axis=1) * 255)
    save(root / folder / "bus/4.jpeg", paint(box(0), ["taxi"]))
    photograph = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
    save(root / folder / "peregine_falcon/8.png", photograph)
    return root


def fss_prepared(root):
    return fss_download(root, "FSS-1000")


def isic_download(root):
    """Six images a class."""
    return _isic(root, root / "ISIC2018", lambda number: "")


def isic_prepared(root, shrunk=False):
    """The numbered folders are not in the order of the classes."""
    return _isic(root, root / "ISIC", lambda number: "312"[number % 3], shrunk)


def _isic(root, folder, subfolder_of, shrunk=False):
    rows = [(f"ISIC_{number:07}", ISIC_CLASSES[number % 3]) for number in range(18)]
    for number, (name, kind) in enumerate(rows):
        image = Image.fromarray(paint(box(number), [kind]))
        save(folder / ISIC_IMAGES / subfolder_of(number) / f"{name}.jpg", image.resize((32, 32)) if shrunk else image)
        save(folder / ISIC_MASKS / f"{name}_segmentation.png", box(number) * 255)
    save_lines(folder / ISIC_IMAGES / "LICENSE.txt", ["CC0"])
    save_lines(root / "splits/isic/class_id.csv", ["ID,Class", *map(",".join, rows)])
    return root


def lung_download(root):
    """Eight pairs and an image without a mask, with Kaggle's second copy under data/."""
    _lung(root / "Lung Segmentation", montgomery_suffix="")
    shutil.copytree(root / "Lung Segmentation", root / "data/Lung Segmentation")
    return root


def lung_prepared(root):
    _lung(root / "LungSegmentation", montgomery_suffix="_mask")
    return root


def _lung(folder, montgomery_suffix):
    for number in range(9):
        name, suffix = (
            (f"MCUCXR_{number:04}_0", montgomery_suffix) if number < 3 else (f"CHNCXR_{number:04}_1", "_mask")
        )
        save(folder / f"CXR_png/{name}.png", paint(box(number), ["lung"]))
        if number < 8:
            save(folder / f"masks/{name}{suffix}.png", box(number) * 255)


def deepglobe_download(root):
    """Two scenes, each with twelve tiles of two classes. Scenes in valid/ have no masks."""
    colours = np.array([(0, 0, 0), *LAND.values()], np.uint8)
    for name, labels in _scenes():
        save(root / f"land-cover/train/{name}_sat.jpg", paint(labels, list(LAND)))
        save(root / f"land-cover/train/{name}_mask.png", colours[labels])
        save(root / f"land-cover/valid/9{name}_sat.jpg", paint(labels, list(LAND)))
    return root


def deepglobe_prepared(root):
    for name, labels in _scenes():
        for row, column in np.ndindex(2, 6):
            tile = labels[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
            for number in np.unique(tile):
                folder, stem = root / f"Deepglobe/04_train_cat/{number}/test", f"{name}_sat_{row}{column}"
                save(folder / f"origin/{stem}.jpg", paint(tile, list(LAND)))
                save(folder / f"groundtruth/{stem}.png", np.dstack([(tile == number).astype(np.uint8) * 255] * 3))
    return root


def _scenes():
    for shift, name in enumerate(("119", "2774"), start=1):
        labels = np.ones((6 * TILE, 6 * TILE), np.uint8)
        for row, column in np.ndindex(2, 6):
            tile = np.where(box(row + column + shift, TILE, TILE), column + 1, (column + shift + row) % 6 + 1)
            labels[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE] = tile
        yield name, labels


def custom(root, count=12):
    """A user's own images/ and binary masks/."""
    for number in range(count):
        save(root / f"images/{number:03}.png", paint(box(number), ["thing"]))
        save(root / f"masks/{number:03}.png", box(number) * 255)
    return root


LAYOUTS = {
    "pascal": {"download": pascal_download, "prepared": pascal_prepared},
    "deepglobe": {"download": deepglobe_download, "prepared": deepglobe_prepared},
    "isic": {"download": isic_download, "prepared": isic_prepared},
    "lung": {"download": lung_download, "prepared": lung_prepared},
    "fss": {"download": fss_download, "prepared": fss_prepared},
}


def all_benchmarks(root, layout="download"):
    """All five side by side, as in a user's datasets/ folder."""
    for writers in LAYOUTS.values():
        writers[layout](root)
    return root
