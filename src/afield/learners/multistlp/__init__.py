"""MultiSTLP: one SVM a source, each tied to a target model that is fitted to the totals."""
