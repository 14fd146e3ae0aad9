"""Reading data for closed-set segmentation, in which every pixel is one of a fixed list of classes."""
