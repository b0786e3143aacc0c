"""Small learners: feature vectors in, scores out."""
