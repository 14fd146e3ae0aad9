"""`fewshot closed-set predict`."""

import json

from fewshot.checkpoints.ancestry import digest
from fewshot.closed_set.segmenter import SceneSegmenter
from fewshot.outputs.mask_folder import MaskFolder
from fewshot.settings import SceneModelSettings, ScenePredictSettings


def predict_command(settings: ScenePredictSettings) -> None:
    folder = MaskFolder(settings, settings.load)
    options = vars(settings.as_kind(SceneModelSettings)).copy()
    segmenter = SceneSegmenter(options.pop("load"), **options)
    models, compute = segmenter.ensemble.models, segmenter.ensemble.model.compute
    made_with = {
        "load": [digest(each.network.state_dict(), json.dumps(each.architecture.options)) for each in models],
        "size": models[0].architecture.size,
        "precision": compute.precision,
    }
    folder.write(segmenter.stream, compute, made_with)
