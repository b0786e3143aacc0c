"""Read images, videos, labels and splits from files."""
