"""The HTML page and its plots, drawn from aggregate diagnostics."""
