"""What is measured of a fit or of new rows, as structured findings."""
