"""Why a row got its prediction: each feature's push on the log odds."""
