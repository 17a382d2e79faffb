"""Cues: tests of the English words around a number. `after_month` holds for a number that comes after a month."""

from vox_tts.text.numbers.english_words import MONTHS
from vox_tts.text.numbers.grammar import DAY, NUMBER, beside, follows, precedes

_SHORT_MONTHS = [rf"{month[:3]}\.?" for month in MONTHS if month != "May"]
MONTH = "|".join([*MONTHS, *_SHORT_MONTHS, r"Sept\.?"])

# These are never what a number counts.
_FUNCTION_WORD = (
    r"(?:an?|the|this|that|these|those|his|her|its|our|your|their|my|I|we|you|s?he|it|they|there|is|was|are|were|has|"
    r"had|have|does|did|will|would|can|could|and|or|but|as|if|so|when|while|because|unless|in|on|at|to|by|for|from|"
    r"with|into|until|through|towards|onwards|across|after|before|per|each|plus|versus|perhaps|always|thus)\b"
)
_PLURAL = rf"(?!{_FUNCTION_WORD})(?:[a-z]{{2,30}}(?<![siu])s|people|men|women|children|feet|percent|yen|yuan)\b"
_ROUGHLY = "about|around|only|just|over|under|than|nearly|almost|roughly|approximately|exactly"
# Words that may have a capital before a number, and yet are no name.
_OPENER = rf"{_FUNCTION_WORD}|{_ROUGHLY}|some|all|another|add|take|use|buy|get|give|pay|send|page|chapter"
_DETERMINER = r"\b(?i:an?|the|this|that|his|her|its|our|your|their|my) "
_OR_SO = rf"(?: (?:to|and|or) {NUMBER})?"  # in "2 or 3 cats", both have the one noun
_SCALE = r"(?i:hundred|thousand|[a-z]{1,5}illion|lakh|crore|grand|mil|mio)s?\b"
_IS = "(?: is| was|:)? "

# What is counted or measured.
counting = precedes(rf"{_OR_SO} (?:of\b|(?:(?!{_FUNCTION_WORD})[a-z]{{2,30}} )?{_PLURAL})")
before_plural = precedes(rf"{_OR_SO} {_PLURAL}")
before_noun = precedes(rf" (?!{_FUNCTION_WORD}|(?:of|more|less)\b)\p{{L}}")
# What may follow a measure that describes no noun: 5 km away.
before_adverb = precedes(
    r" (?:away|apart|ago|later|earlier|early|late|left|off|out|up|down|over|under|above|below|ahead|behind|back|long|"
    r"wide|tall|high|deep|thick|(?:long|wid|tall|high|low|deep|short|heavi|light|fast|slow|warm|cold|cool)er|"
    r"(?:north|south)?(?:east|west)|north|south|outside|inside|today|tonight|tomorrow|yesterday|now|last|next|every|"
    r"daily|twice|once|than|during|without|along|around)\b"
)
before_whole = precedes(r" (?:of|cups?|teaspoons?|tablespoons?|inch(?:es)?|miles?|pounds?|hours?|full|empty)\b")
# More of the amount, which can't be said after "dollars": $5 USD, $5 grand, $5 to $10 million.
before_more_money = precedes(
    r" (?:[A-Z]{3}\b|(?i:dollar|buck|euro|pound|rupee|peso|U\.?S\b|Canadian|Australian))"
    rf"| {_SCALE}|(?<=\d) (?:to|and|or) \p{{Sc}}?{NUMBER}(?: {_SCALE}|[kKmMbB])"
)
# The model knows 100 m or 5 dB better than it would "one hundred m".
before_symbol = precedes(
    r"""(?x) \ (?:
        (?![aAI]\b) \p{L} \b         # one letter
        | in\.
        | [b-df-hj-np-tv-xz]{2,4} \b  # no vowel: rpm
        | \p{Ll}{1,3} \p{Lu}          # dB
        | [KMGT]B \b
        | [%°\p{Sc}\p{No}]
    )"""
)
before_own_stop = precedes(r"\. [\p{Ll}\d]")  # 5 ft. 3 in.
after_a = follows(r"\b(?:an?|(?<!\w )An?) ")  # not Vitamin A
after_adjective = follows(rf"\b[aA]n? (?!{_FUNCTION_WORD})[a-z]{{2,30}} ")
after_opener = follows(rf"(?:^|\W |[(\"“]|\b(?i:{_OPENER}|of|got|sold|costs?|[a-z]{{2,20}}ed) )")
after_determiner = follows(rf"{_DETERMINER}|(?<!\b(?i:it|that|there|here|s?he|what))['’]s ")
after_roughly = follows(rf"\b(?i:{_ROUGHLY}) ")
after_range_word = follows(r"\b(?i:pages|ages?|aged|chapters|lines|steps|grades|verses|about|around) ")

# Names and codes.
before_name = precedes(rf" (?!{_FUNCTION_WORD})\p{{Lu}}")
after_name = follows(rf"\b(?!(?i:{_OPENER}) )\p{{Lu}}[\w+#]{{0,30}} ")
# A name stands before its noun as a count does. It is the likelier after a determiner or another count, and before
# things whose kinds are numbered: the 737 planes, two 4090 boards, 1099 forms.
as_kind = beside(
    rf"(?:{_DETERMINER}|\b(?i:these|those|both|several|many|two|three|four|five|six|seven|eight|nine|ten) )"
    rf"(?:(?!{_FUNCTION_WORD})[a-z]{{2,30}} )?",
    rf"{_OR_SO} (?:(?!{_FUNCTION_WORD})[a-z]{{2,30}} )?"
    r"(?:form|filing|return|plan|visa|contractor|error|code|status|response|redirect|model|serie|plane|jet|airliner|"
    r"engine|motor|card|chip|processor|cell|batterie|bearing|round|rifle|jean|number)(?:e?s)\b",
)
# No. 5, rgb(255,255,255), a size such as 27" that closes no quotation, or a factorial: 5! is
in_notation = beside(r"\b[Nn]os?\. |[\w)]\(", r"""(?<!\B["“'‘][^"“”]{0,100})["”'’]|! \p{Ll}""")
after_label = follows(
    r"\b(?i:room|flight|route|highway|bus|gate|suite|unit|model|version|section|error|status|code|port|form|"
    rf"number|id|order|ticket|account|ending in|ends in){_IS}"
)
after_code = follows(
    r"\b(?:(?i:call|dial|extension|ext\.)(?: (?:us|me) (?:at|on))? |(?i:phone|tel\.?): "
    rf"|(?:(?i:(?:pass|post)?code|zip|phone number|password)|PIN|OTP|CVV){_IS})(?:[0-9]{{3,6}} or )?"
)

# Dates and times.
after_on = follows(r"\b(?i:on|since|until|due) |day,? ")
after_month = follows(rf"\b(?:{MONTH}) ")
after_in_month = follows(rf"\b[Ii]n (?:{MONTH}) ")
after_on_month = follows(rf"(?:\b(?i:on)|day,?) (?:{MONTH}) ")
in_date = beside(rf"\b(?:{MONTH}) (?:(?:{DAY})(?: to| and| or| through|,) )?", rf"{_OR_SO} (?:{MONTH})(?!\w)")
after_year_word = follows(
    r"\b(?:(?i:in|since|year|circa|during|(?:spring|summer|autumn|fall|winter|class) of)"
    rf"|(?:{MONTH})(?: (?:{DAY})(?:st|nd|rd|th)?)?,?) "
)
near_year = beside(
    rf"\b(?i:by|from|to|until|till|between|and|or|before|after|around|early|late|of) |{_DETERMINER}|\((?=\d{{4}}\))",
    r" (?:was|is|will|has|saw)\b",
)
as_quantity = beside(
    r"\b(?i:(?:an? [a-z]{2,20}|value|default|size|total|limit|maximum|minimum) of|(?:up|down) to) ",
    r" (?:an?|per) (?:hour|day|night|week|month|year)\b",
)
after_period_word = follows(r"\b(?i:the|early|late|mid|his|her|my|your|their|our) ")
after_time_word = follows(
    r"\b(?i:at|by|from|to|until|till|between|and|or|before|after|around|about|it['’]s|(?:it|time) (?:is|was))"
    r"(?: now)? |day,? "
)
after_ratio = follows(r"(?i:ratio|scale|dilut|odds|score|\bmix|video|clip)[^.]{0,30}")
at_hour = beside(r"\b(?i:at|until) (?=\d\d?\.?[0-5]\d\b)", r" (?:[aApP]\.?[mM]\b|o['’]clock)")
