"""Images, labels and splits, from files."""
