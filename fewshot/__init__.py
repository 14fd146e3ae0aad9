"""Cross-domain few-shot segmentation."""
