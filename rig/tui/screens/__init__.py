"""One screen per step of the way through a session."""
