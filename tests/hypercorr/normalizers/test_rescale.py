import copy

import pytest
import torch

from hypercorr.normalizers import insert_normalizers, match_pretrained
from tests.helpers import pictures, random_network, relative_error


@pytest.mark.parametrize("name", ["giw", "adapter"])
@torch.no_grad()
def test_on_the_image_that_it_was_matched_on_a_network_computes_what_it_did(name):
    plain, image = random_network("resnet18"), pictures(1, 64, 64) / 255
    network = insert_normalizers(copy.deepcopy(plain), name, classes=3)
    before = relative_error(network.forward_features(image), plain.forward_features(image))
    match_pretrained(network, network, image)
    assert relative_error(network.forward_features(image), plain.forward_features(image)) < 0.01
    assert (before > 0.1) == (name == "giw")


def test_the_stem_keeps_its_batch_norms_scale_and_shift():
    plain = random_network("resnet18")
    network = insert_normalizers(copy.deepcopy(plain), "isw", classes=3)
    match_pretrained(network, network, pictures(2, 64, 64) / 255)
    assert torch.equal(network.act1.activation.scale, plain.bn1.weight)
    assert torch.equal(network.act1.activation.shift, plain.bn1.bias)
