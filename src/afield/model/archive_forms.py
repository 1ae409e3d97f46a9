"""The only classes that a model file may hold.

A form's name and its fields' names are part of the file format. A class may move or be renamed freely; a new field
needs a default, so that older files still open.
"""

# Each form's name in the file, and its frozen dataclass under `afield`.
FORMS = {
    "model": "model.model.Contents",
    "table-encoding": "encoding.encoding.TableEncoding",
    "matrix-encoding": "encoding.encoding.MatrixEncoding",
    "scored-encoding": "encoding.scores.ScoredEncoding",
    "score-columns": "encoding.scores.ScoreColumns",
    "number-column": "encoding.columns.measured.NumberColumn",
    "date-column": "encoding.columns.measured.DateColumn",
    "column-part": "encoding.columns.measured.Part",
    "category-column": "encoding.columns.category.CategoryColumn",
    "text-column": "encoding.columns.text.TextColumn",
    "column-profile": "diagnostics.changes.ColumnProfile",
    "column-finding": "diagnostics.findings.ColumnFinding",
    "blend": "predictors.blend.Blend",
    "exemplar-bank": "predictors.exemplars.Bank",
    "exemplars": "predictors.exemplars.Exemplars",
    "sphere-scaling": "predictors.exemplars.SphereScaling",
    "gated": "predictors.mixtures.Gated",
    "highest": "predictors.mixtures.Highest",
    "kernel": "predictors.kernel.Kernel",
    "linear": "predictors.linear.Linear",
    "message": "messages.Message",
    "blank-offsets": "predictors.additive.BlankOffsets",
    "columns": "predictors.columns.Columns",
    "prototypes": "predictors.prototypes.Prototypes",
    "ramps": "predictors.additive.Ramps",
    "trees": "predictors.trees.Trees",
    "random-features": "predictors.linear.RandomFeatures",
    "scaled": "predictors.scaled.Scaled",
    "scaling": "predictors.scaled.Scaling",
    "class-shares": "diagnostics.records.ClassShares",
    "diagnostics": "diagnostics.records.Diagnostics",
    "drivers": "diagnostics.records.Drivers",
    "held-out-totals": "diagnostics.records.HeldOutTotals",
    "latent-map": "diagnostics.records.LatentMap",
    "shifts": "diagnostics.records.Shifts",
    "sources": "diagnostics.records.Sources",
}
