"""Finding the structure of a book in plain text, which shows it only by how its lines are laid out.

`boilerplate` cuts the book out of its file. `sections` then runs `apparatus`, `contents`, `chapters` and `verse`, for
which `labels` and `numerals` read single lines. What no step claims stays `Markdown`, as it was typed.
"""
