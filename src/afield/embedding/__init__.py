"""Photos and text as tables of features, by a pretrained model."""
