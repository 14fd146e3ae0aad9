"""A data set as torch's map-style data set, in the form from which learn2learn draws tasks."""

import torch
from torch import Tensor

from episodes.dataset import Dataset
from episodes.sampling.loader import isolate_class
from episodes.sampling.sampler import group_by_class


class ClassImages(torch.utils.data.Dataset):
    """An item for each class in each image: ((image [3, size, size], mask [size, size]), the class's number).

    Both are uint8, and masks hold 0, 1 and 255 for void.
    """

    def __init__(self, dataset: Dataset, size: int) -> None:
        members = group_by_class(dataset)
        self.size, self.classes = size, list(members)
        self.items = [(sample, label) for label, samples in enumerate(members.values()) for sample in samples]
        self.labels = {index: label for index, (_, label) in enumerate(self.items)}
        """As learn2learn's `indices_to_labels`, it saves decoding every image to find its class."""

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> tuple[tuple[Tensor, Tensor], int]:
        sample, label = self.items[index]
        image, labels = sample.read(self.size)
        mask = isolate_class(labels, sample.classes.index(self.classes[label]) + 1)
        return (torch.tensor(image).permute(2, 0, 1), torch.from_numpy(mask)), label
