"""Small things that every other package uses: errors, settings, progress, files and boxes."""
