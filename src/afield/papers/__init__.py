"""The experiments of the two papers, with the published figures beside ours."""
