"""Whole jobs: training, evaluating and predicting, with their folders, files and logs."""
