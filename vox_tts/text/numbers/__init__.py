"""Numbers as words. The model reads digits by itself, so a number is spelled only where its kind is certain.

`grammar` finds the numbers, and tries a language's rules on each. The rules are in `english` and `chinese`. They ask
`english_cues` and `chinese_cues` what a number's neighbours show, and `english_words` and `chinese_words` to spell.
"""
