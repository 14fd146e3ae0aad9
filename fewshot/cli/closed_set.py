"""`fewshot closed-set predict`."""

import json

from fewshot.checkpoints.ancestry import digest
from fewshot.closed_set.segmenter import SceneSegmenter
from fewshot.outputs.mask_folder import MaskFolder
from fewshot.outputs.pipeline import Predictor
from fewshot.runs import kinds
from fewshot.runs.run_folder import open_run_folder
from fewshot.settings import ClosedSetPredictSettings


def predict_command(settings: ClosedSetPredictSettings) -> None:
    kind = kinds.CLOSED_SET_PREDICT
    with open_run_folder(kind, settings.out, resume=settings.resume, overwrite=settings.overwrite) as folder:
        masks = MaskFolder(folder, settings, settings.load)
        segmenter = SceneSegmenter.from_settings(settings)
        models, compute = segmenter.ensemble.models, segmenter.ensemble.model.compute
        made_with = {
            "load": [digest(each.network.state_dict(), json.dumps(each.architecture.options)) for each in models],
            "size": models[0].architecture.size,
            "precision": compute.precision,
        }
        masks.write(Predictor(legend=segmenter.legend, stream=segmenter.stream, device=compute.device.type), made_with)
