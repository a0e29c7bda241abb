"""The trigger box: its line protocol, its clock and its driver."""
