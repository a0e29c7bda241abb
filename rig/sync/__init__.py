"""Frame times from LED flashes. Knows no device. Start at `rig.sync.engine.sync_clips`."""
