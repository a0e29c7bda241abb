"""Controller of a multi-camera recording rig that measures its own sync. Read its studies with `rig.dataset`."""
