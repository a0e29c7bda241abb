"""A page in a browser as the light, for a rig with no trigger box."""
