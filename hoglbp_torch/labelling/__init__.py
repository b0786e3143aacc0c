"""Label a folder of photos, with a model that learns as the user goes."""
