"""What a study stores, the rules about it, and the only code that writes it."""
