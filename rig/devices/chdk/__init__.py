"""Canon cameras under CHDK, which film onto their own cards and are driven over PTP."""
