"""The seam between models and the method: what a model provides, and what it is handed."""
