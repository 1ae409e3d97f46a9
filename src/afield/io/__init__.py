"""Files and frames to tables of cells, and back."""
