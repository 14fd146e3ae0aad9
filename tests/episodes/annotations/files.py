"""Small labelled data sets, written from a dict of file names."""

import json

import numpy as np
from PIL import Image

PICTURE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), dtype=np.uint8)


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(content).save(path)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")
    return root


def stripes(*values):
    return np.stack([np.repeat(np.uint8(values), 60 // len(values), axis=0)] * 40)


def labels_of(annotated, index=0):
    return annotated.dataset.samples[index].read(None)[1]
