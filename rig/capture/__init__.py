"""Running the rig: its state, preflight, the take, and getting each take's video into the study."""
