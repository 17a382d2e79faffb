"""Whether a full stop ends a sentence, or only an abbreviation, an initial or an ordinal.

The language is unknown, so each list holds all of the model's languages at once. A word that ends ordinary sentences
in one of them stays out, whatever it abbreviates in another.
"""

from typing import NamedTuple

import regex

from vox_tts.text.writing_systems import UNSPACED


class EndDecision(NamedTuple):
    """Whether a stop ends its sentence. If the next word is one of `unless`, the opposite holds."""

    ends: bool
    unless: frozenset[str] = frozenset()


def _words(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _any_of(words: str) -> str:
    """Return a pattern for the words, as they are or with a capital. A space may follow a stop inside one: z. B."""
    forms = set()
    for word in words.split():
        forms.add(word)
        forms.add(word[0].upper() + word[1:])
    patterns = [regex.escape(form).replace(r"\.", r"\.\ ?") for form in sorted(forms)]
    return "(?:" + "|".join(patterns) + ")"


def _at_end(pattern: str) -> regex.Pattern[str]:
    """Compile a verbose pattern whose `match` is anchored at the end of a text."""
    return regex.compile(f"(?V1rx) {pattern}")


# Words that have a capital only because they open a sentence. Those that also start surnames (De, La, Van) stay out.
_OPENERS = _words(
    """
    A After All Also An And Are As At Because Before Both But By Can Could Did Do Does Each Finally For From Have He Her
    Here His How However I If In Is It Its Just Let Many Maybe Meanwhile Most My Next No Not Now On Once Our Please She
    Should Since So Some Still Thank Thanks That The Their Then There These They This Those To Today Was We Were What
    When Where Which While Who Why With Would Yes Yet You Your
    Although Another Any Anyway Every Everyone Everything Instead Later Nobody Nothing Otherwise Someone Sorry Therefore
    Aber Als Am Auch Bitte Danach Dann Das Dem Den Der Deshalb Die Dies Diese Dieser Doch Dort Ein Eine Er Es Heute Hier
    Ich Ihr Im Jetzt Mit Nach Sie Und Wann Warum Wenn Wer Wie Wir Wo
    Daarna Dat Deze Dit Een Het Hij Hoe Ik Maar Wat Wij Ze Zij
    Det Dette Detta Han Hon Hun Hur Hva Hvad Hvor Hvordan Jag Jeg Men Och Og Vad Vi
    Hän Me Minä Mitä Mutta Se Sitten Tämä
    Alors Après Ce Cela Cette Elle Elles Ensuite Et Il Ils Je Les Mais Nous Puis Un Une Vous
    Cómo Después Ella Eso Esta Este Esto Los Luego Pero Por Qué Una Y Yo Él
    Depois Ela Ele Eles Eu Isso Mas Não O Os Um Uma Gli Io Lui Noi Non Poi Questa Questo È
    Ale Czy Jak Jest Nie Ona Potem Ama Bir Biz Bu Sonra Ve
    Dia Ia Ini Itu Kami Mereka Namun Saya Tetapi Ako Ang Ito Siya Hii Lakini Yeye Chúng Nhưng Tôi Đó
    А В Вы Где Затем И Как Мы На Но Он Она Они Потом Ты Что Это Я
    Αλλά Αυτή Αυτό Δεν Είναι Η Θα Και Μετά Ο Οι Τα Τι Το
    أنا ثم كان كانت لكن نحن هذا هذه هل هو هي وفي وقد وكان وكانت ولكن وهذا وهو وهي
    אבל אחר אני הוא היא הם זאת זה
    अब आप इस उस उसने क्या फिर मैं यह लेकिन वह वे हम
    """
)
_GERMAN_MONTHS = _words("Januar Jänner Februar März April Mai Juni Juli August September Oktober November Dezember")
_MONTH_NUMBERS = _words("1. 2. 3. 4. 5. 6. 7. 8. 9. 01. 02. 03. 04. 05. 06. 07. 08. 09. 10. 11. 12.")

ENDS = EndDecision(ends=True)
GOES_ON = EndDecision(ends=False)
IN_DOUBT = EndDecision(ends=False, unless=_OPENERS)  # a missed end costs less than a pause in the middle of a name

# These stand before what they belong to: titles, parts of addresses, and words such as "versus".
_LEADING_WORDS = """
    mr mrs Ms Mx dr prof MR MRS DR PROF Mt Ft Gen Col Maj Capt Cpl Lt Sgt Adm Rev Hon Gov Sen Rep Pres Supt Messrs Atty
    Asst Insp Amb Brig Pvt vs cf viz approx incl excl e.g i.e
    Hr Fr Fa Frl Dipl Dr.med Dr.phil Dr.jur bzw bzgl bspw vgl ggf evtl inkl exkl zzgl sog z.B d.h
    dhr mevr mw drs ing bijv o.a Skt hhv iflg jf jfr pga f.eks t.ex bl.a esim ks
    Mme Mlle MM Mgr Ste p.ex sra sres srta Dra Dña Lic Arq Avda Av p.ej Excmo Excma Ilmo Ilma Profa Exmo Exma Sto Sta
    Sig sigg dott avv Rag Geom Egr Spett
    np tzw tzn tj ul mgr inż płk św m.in Doç Yrd Uzm Öğr Sn örn bkz
    Bpk Sdr Moh Muh Hj Ir Jl Jln Kec Kab Yth Tn Pn En Bw Bi Dkt Gng Bb Engr Tp PGS ThS
    ул проф акад доц зам зав тов св пер просп пос пгт оз напр т.е
    δρ καθ αγ οδ λεωφ π.χ
    डॉ डा प्रो श्री कु मो स्व ດຣ
"""
# These may end a sentence, but as often a name or a German noun follows them.
_DOUBTFUL_WORDS = """
    Inc Corp Co Bros Ave Dept Univ Assoc Gral Cía Dir Eng Ud Uds EE.UU EE PT GS TP TS Cad Sok Mah hr sr st bd
    tbsp tsp gen lt Mio Mill Min Sek Abb Abt allg dt ehem evang frz geb kath
    гг вв ген им обл
    रु ईसा किमी
"""
_LATIN_LETTERS_IN_HINDI = "बी सी डी एफ एफ़ जी एच आई जे के एल एम एन पी क्यू आर एस टी यू वी डब्ल्यू एक्स वाई जेड ज़ेड"
# These end a sentence unless a small letter or a digit follows. The measures count only after a number.
_TRAILING_WORDS = "etc co inc al usw enz osv ecc itd itp vb dll тыс руб коп долл κλπ"
_MEASURES = "in|ft|yd|mi|oz|lbs?|gal|hr|min|sec|mo|yr|م|هـ"
# These take no full stop of their own.
_METRIC_SYMBOLS = "[kcmµ]?[gml]|m?s|h|[kM]?Wh?|[kMG]?Hz|[kMGT]b|km/h|mph|rpm|pm|кг|км|[см]?м|мл"
# These end a sentence unless a digit follows.
_BEFORE_NUMBERS = """
    no NO nos n° nº núm num fig FIG figs vol ch chap sec sect eq art ext tel est ref apt ste op ver max min
    jan feb mar apr jun jul aug sep sept oct nov dec okt dez ene abr dic janv févr avr juil déc fev Ago Set Out
    Mon Tue Tues Wed Thu Thur Thurs Fri Sat Sun Lun
    para ca godz klo Zi Abs Kap Anm Tab pág págs pag Cap rys poz ust hal hlm bil
    стр рис табл тел ок янв фев апр авг сент окт нояб дек σελ αρ τηλ
"""

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_CONSONANT = r"[b-df-hj-np-tv-xzçćčłńśšźżžб-джзк-нп-тф-щβ-δζθκ-ξπρστφ-ψ]"
_AFTER_NUMBER = r"(?<=\d\ ?)"
# Not the tail of it's, km/h, R&D, 4K or °C.
_WORD_START = rf"(?<!{_LETTER}|[\d°/&])(?<!\p{{L}}['’])"

_LEADING = _at_end(
    rf"""(?: {_WORD_START} | [Ll]['’] ) (?: {_any_of(_LEADING_WORDS)} | ad\ es | (?i:il|al|d[ae]l)\ sig )
    | (?<![เ-ไ]) [[ก-ฮ]--[อว]] [ก-ฮ]  # Thai consonants with no vowel, which need no space before them
    """
)
# What looks like an initial or an abbreviation, and is neither.
_WHOLE_WORD = _at_end(
    rf"""{_AFTER_NUMBER} (?:{_METRIC_SYMBOLS})
    | (?<!\p{{L}}) \p{{Ll}}+ ,?\ I                              # the pronoun
    | {_WORD_START} (?: [[\p{{Latin}}&&\p{{Ll}}]--[a-z]] | [яЯ] )  # è, ạ
    | {_WORD_START} (?i: [hmхм]+ | sh+ | ps+t | pf+t? | [bg]rr+ | tsk | zz+ | тсс+ ) (?<=\w\w)  # Hmm, Shh
    """
)
_MEASURE = _at_end(rf"{_AFTER_NUMBER} (?:{_MEASURES})")
_DOUBTFUL = _at_end(
    rf"""{_WORD_START} (?:
        {_any_of(_DOUBTFUL_WORDS)}
        | [{_LETTER}--[\p{{Hangul}}\p{{M}}]] [\u0300-\u036f\u0640\u0902]*  # an initial, in any alphabet
        | (?=\p{{Lu}}) (?i:{_CONSONANT}) {_CONSONANT}{{1,4}}               # Blvd, Chr, Дж
        | \p{{L}}{{2,20}} [bdfgknstz]l                                     # ärztl, tägl
        | [Α-Ω] [α-ω]{{0,5}} [β-δζθκ-ξπρστφ-ψ]                             # Γεωρ: a whole Greek name has an accent
        | \p{{Devanagari}} \u094d \p{{Devanagari}}                        # प्र
        | {_any_of(_LATIN_LETTERS_IN_HINDI)}
    )
    | (?<!{_LETTER}|\.) (?:
        (?:{_LETTER}{{1,3}} \.){{1,5}} \p{{L}} \p{{M}}?                    # U.S, Ph.D, พ.ศ
        | (?:\p{{L}} \.){{1,5}} \p{{Lu}} {_LETTER}{{1,3}}                  # B.Sc
    )
    """
)
_TRAILING = _at_end(rf"{_WORD_START} (?: {_any_of(_TRAILING_WORDS)} | {_CONSONANT}{{2,5}} )")
_BEFORE_NUMBER = _at_end(
    rf"""{_WORD_START} {_any_of(_BEFORE_NUMBERS)}
    | \p{{Ll}}str          # Hauptstr
    | \d\.\ [01]?\d        # the month of 3. 5. 2031
    """
)

# Other languages go on in small letters after an ordinal. German has its article to show for it, and a Turkish
# sentence ends in a verb rather than a number.
_ORDINAL = _at_end(
    r"""(?<!\w) (?i:
        (?<!\bI\ )am | im | vom | zum | zur | beim | ins | ans
        | das | die | de[mnrs] | (?:[mds]?ein|ihr|unser)e[mnrs]? | [ms]ein | ihr | unser | (?:jed|dies)e[mnrs]?
        | \d{1,3}\.\ (?:und|oder|bis)
    ) \ \d{1,3}                                                      # am 3. Mai
    | \d \.\ ? [\-–/] \ ? \d{1,3}                                    # 3.-5. Mai
    | (?: [ğış] .* | \b(?:[Bb]u|ve) ) \ (?: \d{1,3} | [IVX]{2,5} )   # a number in Turkish
    | \d{4} \.\ \d\d? \.\ \d\d?                                      # a Korean date
    """
)
# These numbers end their sentence, unless a month follows.
_DAY = _at_end(r"(?: [,:]\ | \( | \b(?i:ab|bis|seit|von|stand|\w+tag|mittwoch)\ ) [0-3]?\d")
_DAY_OR_YEAR = _at_end(r"(?<![\d.,]) (?: [0-3]?\d | \d{4} )")


def judge_full_stop(before: str, following: str) -> EndDecision:
    """Judge a full stop by the sentence `before` it, and the letter or digit `following` it."""
    if _LEADING.match(before):
        return GOES_ON
    if _WHOLE_WORD.match(before):
        return ENDS
    is_measure = _MEASURE.match(before)
    if not is_measure and (_DOUBTFUL.match(before) or _ORDINAL.match(before)):
        return IN_DOUBT
    looks_continued = following.islower() or following.isdigit()
    if looks_continued and (is_measure or _TRAILING.match(before)):
        return GOES_ON

    if following.isdigit():
        if _BEFORE_NUMBER.match(before):
            return GOES_ON
        if _DAY_OR_YEAR.match(before):
            return EndDecision(ends=True, unless=_MONTH_NUMBERS)
    elif _DAY.match(before):
        return EndDecision(ends=True, unless=_GERMAN_MONTHS)
    return ENDS
