"""An ocean of one or more layers, with real coasts, tides and winds."""
