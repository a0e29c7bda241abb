"""The operator's screen. It holds no rule of its own, and speaks only to the daemon."""
