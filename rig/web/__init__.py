"""The pages in a browser: monitor, player and labelling. They have no rule of their own."""
