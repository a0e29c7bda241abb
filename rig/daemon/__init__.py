"""The daemon that owns a rig and a study, the messages that it understands, and its client."""
