"""Sources of video, with a package for each kind, and the trigger box. Constructors do no I/O."""
