"""Totals: their layouts, names, suppressed cells and noise, and matching them to rows."""
