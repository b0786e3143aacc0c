"""Annotation formats, each read by its own rules into 0-based pixel boxes."""
