"""One candidate's cycle of forecast and analysis, and what is judged from it."""
