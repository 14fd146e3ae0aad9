"""ReVT: one checkpoint from the mean of several."""
