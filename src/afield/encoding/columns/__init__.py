"""One module a kind of column: how its cells become features. Each form is a frozen dataclass that is saved."""
