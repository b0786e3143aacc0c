"""What the tasks share: the model's base, results, reports, and the scoring of boxes."""
