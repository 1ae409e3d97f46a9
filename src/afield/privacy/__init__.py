"""Releasing totals, and forming groups to release them for."""
