"""Scoring a method on episodes, and reporting the scores."""
