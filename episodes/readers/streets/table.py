"""The street benchmarks, by name."""

from episodes.readers.streets import gta5, mapillary, synthia
from episodes.readers.streets.benchmark import StreetBenchmark, StreetLayout
from episodes.readers.streets.classes import LABEL_IDS, TRAIN_IDS

_CITYSCAPES_IMAGES = "[leftImg8bit_trainvaltest]/leftImg8bit/{split}/*_leftImg8bit.png"
_CITYSCAPES_MASKS = "[gtFine_trainvaltest]/gtFine/{split}/*_gtFine_"
_ACDC_IMAGES = "[rgb_anon_trainvaltest]/rgb_anon/{split}/*_rgb_anon.png"
_ACDC_MASKS = "[gt_trainval]/gt/{split}/*_gt_"
_ACDC_CONDITIONS = ("fog", "night", "rain", "snow")


def _with_either_ids(images: str, masks: str) -> tuple[StreetLayout, ...]:
    return StreetLayout(images, f"{masks}labelIds.png", LABEL_IDS), StreetLayout(
        images, f"{masks}labelTrainIds.png", TRAIN_IDS
    )


STREETS: dict[str, StreetBenchmark] = {
    "gta5": gta5.BENCHMARK,
    "synthia": synthia.BENCHMARK,
    "cityscapes": StreetBenchmark(layouts=_with_either_ids(_CITYSCAPES_IMAGES, _CITYSCAPES_MASKS), sizes=(2_975, 500)),
    "bdd100k": StreetBenchmark(
        layouts=(
            StreetLayout(
                "[bdd100k_*]/[bdd100k]/images/10k/{split}/*.jpg",
                "[bdd100k_*]/[bdd100k]/labels/sem_seg/masks/{split}/*.png",
                TRAIN_IDS,
            ),
            StreetLayout(
                "[bdd100k_images_10k]/10k/{split}/*.jpg", "[bdd100k_seg_maps]/labels/{split}/*_train_id.png", TRAIN_IDS
            ),
            StreetLayout("images/{split}/*.jpg", "labels/{split}/*_train_id.png", TRAIN_IDS),
        ),
        sizes=(7_000, 1_000),
    ),
    "mapillary": mapillary.BENCHMARK,
    "acdc": StreetBenchmark(
        layouts=_with_either_ids(_ACDC_IMAGES, _ACDC_MASKS),
        train=tuple(f"{condition}/train" for condition in _ACDC_CONDITIONS),
        test=tuple(f"{condition}/val" for condition in _ACDC_CONDITIONS),
        sizes=(1_600, 406),
    ),
    "kitti": StreetBenchmark(
        layouts=(StreetLayout("{split}/image_2/*.png", "{split}/semantic/*.png", LABEL_IDS),),
        train=("training",),
        test=("training",),
        sizes=(200, 200),
    ),
}
