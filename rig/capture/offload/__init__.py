"""Getting video into the study: collecting, importing, judging and saving it, and clearing the cards."""
