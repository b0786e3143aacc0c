"""Change a user's labels in place, and keep everything else in their files."""
