"""Canon cameras under CHDK: PTP without I/O, its transports, and the resident script."""
