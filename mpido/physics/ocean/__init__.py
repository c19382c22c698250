"""One rotating layer of water over a varying depth. docs/ocean.md gives the equations."""
