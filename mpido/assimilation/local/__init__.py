"""Local analyses, for domains with more independent features than a few global modes can hold."""
