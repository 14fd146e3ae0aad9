"""Fitting on a few labelled images, and predicting the rest."""
