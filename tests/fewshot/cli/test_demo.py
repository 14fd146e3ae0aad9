import numpy as np
import pytest
from PIL import Image

from episodes import smears
from fewshot.cli.demo import SCANS, segment_smears
from hypercorr.backbone import zoo
from tests.helpers import overlap


def check_results(folder, summary, least_iou):
    assert len(list((folder / "labelled" / "images").iterdir())) == 1
    for name in ("overlays", "masks", "areas.csv"):
        assert str(folder / "results" / name) in summary
        assert (folder / "results" / name).exists()
    masks = np.stack([Image.open(file) for file in sorted((folder / "results" / "masks").iterdir())])
    truth = np.stack([smears.draw_smear(number)[1] for number in range(1, SCANS + 1)])
    for label in (smears.RED_CELL, smears.WHITE_CELL):
        assert overlap(masks == label, truth == label) > least_iou


def test_the_demo_segments_a_folder_from_one_example(tmp_path, capsys):
    check_results(tmp_path, segment_smears(tmp_path, "auto"), least_iou=0.85)
    assert "stands in" not in capsys.readouterr().err


@pytest.fixture
def no_downloads(monkeypatch):
    create_model = zoo.timm.create_model

    def create_offline(name, pretrained=False, **options):
        if pretrained:
            raise ConnectionError("There is no network.")
        return create_model(name, **options)

    monkeypatch.setattr(zoo.timm, "create_model", create_offline)


def test_the_demo_segments_without_a_network_and_says_how(tmp_path, capsys, no_downloads):
    check_results(tmp_path, segment_smears(tmp_path, "auto"), least_iou=0.7)
    assert "A random one stands in" in capsys.readouterr().err
