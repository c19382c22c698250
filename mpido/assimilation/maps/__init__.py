"""The filter for a sea that is seen in dense maps. Its errors have full rank, and it learns their spectra."""
