"""Fixed features plus a learner: models that can be fitted, saved and called."""
