"""Saving a fitted model as one NetCDF file, and loading it without running any code from the file."""
