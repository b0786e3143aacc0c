"""Annotation formats. Each reader converts its format's boxes to pixel edges, counted from 0."""
