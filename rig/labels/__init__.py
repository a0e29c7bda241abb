"""Reading labels from the files that people and their tools write, and keeping them."""
