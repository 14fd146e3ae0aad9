"""Data for closed-set segmentation, in which every pixel is one of a fixed list of classes."""

from episodes.scenes.catalog import SCENE_SETS, find_scene_sets, open_scenes
from episodes.scenes.class_table import ClassTable
from episodes.scenes.scene import Scene, SceneSet

__all__ = ["SCENE_SETS", "ClassTable", "Scene", "SceneSet", "find_scene_sets", "open_scenes"]
