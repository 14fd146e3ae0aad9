"""The benchmarks' readers, by name."""

from episodes.readers import deepglobe, fss, isic, lung, pascal
from episodes.readers.reader import Reader

READERS: dict[str, Reader] = {
    "pascal": pascal.READER,
    "deepglobe": deepglobe.READER,
    "isic": isic.READER,
    "lung": lung.READER,
    "fss": fss.READER,
}
