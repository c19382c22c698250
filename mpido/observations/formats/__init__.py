"""One module for each file format. Each offers a file's variables as channels, in the file's own units."""
