"""Follow objects through a video, and count them."""
