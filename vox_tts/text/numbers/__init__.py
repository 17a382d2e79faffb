"""Numbers as words. The model reads digits by itself, so a number is spelled only where its kind is certain."""
