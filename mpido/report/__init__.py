"""Reports: self-contained HTML pages, and their figures as files."""
