import numpy as np

from episodes.images import blocks, pictures, resize_image


def test_a_large_image_is_resized_in_blocks_to_the_same_pixels(monkeypatch):
    image = np.random.default_rng(0).integers(0, 256, (130, 170, 3), dtype=np.uint8)
    whole = resize_image(image, (40, 30))
    monkeypatch.setattr(pictures, "_MOST_PILLOW_PIXELS", 1000)
    monkeypatch.setattr(blocks, "_BLOCK_PIXELS", 2000)
    np.testing.assert_array_equal(resize_image(image, (40, 30)), whole)
