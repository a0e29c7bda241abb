"""Finding out in a few minutes, with no participant, whether a rig works and how it behaves."""
