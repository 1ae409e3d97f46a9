"""One module a kind of column: how its cells become features. Each encoder is a frozen dataclass that is saved."""
