"""Is every device fit for a take? Each failed check says how to fix it."""
