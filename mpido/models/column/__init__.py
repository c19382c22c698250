"""A water column: temperature, salinity, currents and tracers against depth, at one place."""
