"""Reading files, and turning their columns into features."""
