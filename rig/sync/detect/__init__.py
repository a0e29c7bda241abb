"""Finding the light in the picture."""
