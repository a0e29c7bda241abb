"""Every use of PyAV: indexing, frame-exact reading, writing and remuxing."""
