"""The page of `hoglbp view`: what it shows, and how it is served."""
