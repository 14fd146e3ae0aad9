"""What a run writes for its queries: masks, overlays and tables."""
