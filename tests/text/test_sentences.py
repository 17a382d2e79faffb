"""Sentence ends in the model's languages. The cases are model-written.

A | marks an end that must be known at the next letter, and a ¦ one that may wait for the whole of the next word.
"""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.text.segmenting import Segmenter

CASES = {
    "Arabic": [
        "قال د. أحمد إن الطقس جيد.",
        "حضر أ. د. سامي الاجتماع. |غادر بعد ساعة.",
        "كتب ج. ك. رولينغ الرواية. |هل قرأتها؟ |نعم.",
        "بني المسجد عام 1920 م. |يزوره الناس كل يوم.",
        "قرأت كتاب «من أنت؟ قصة حياة» أمس.",
    ],
    "Burmese": ["ဒေါက်တာ K. မောင် လာပါတယ်။ |ထိုင်ပါ။"],
    "Chinese": [
        "我看了《快跑！小鹿》这部剧。",
        "《你好吗？我很好》是一首歌。|你听过吗？",
        "他写了《再见。》这本书。|很好。",
        "作者是J. K. 罗琳。|她很有名。",
        "他们打出“加油！中国”的标语。|大家都笑了。",
        "他说：“快走！|天黑了。|别等我。”|我就走了。",
        "她喊道“停下！|危险！”|车停了。",
    ],
    "Danish": [
        "Vi mødte hr. Jensen kl. 8 på Skt. Annæ Plads. |Han glædede sig. |Solen skinnede.",
        "Hun besøgte bl.a. Odense den 4. juni. |Turen var god.",
    ],
    "Dutch": [
        "Dhr. Bakker en mevr. Smit wonen op nr. 12. |Kom binnen.",
        "We gaan naar o.a. Utrecht, Gent enz. |Ga je mee?",
    ],
    "English": [
        "He is 5 ft. 3 in. tall.",
        "The baby weighs 7 lb. 4 oz. |Everyone is well.",
        "it took 2 hrs. 10 min. in all. |never again",
        "I said no. |Then he left.",
        "Come in. |It is warm.",
        "It weighs 5 kg. |That is all.",
        "I am 25. |Sam is 30. |So am I. |Nobody cares.",
        "It was long ago. |3 of us went. |Hmm. |Shh. |Read the doc. |Ask R&D. |It's 4K. |Good.",
        "We sell pens, ink, etc. |Prices are low.",
        "She moved to the U.K. ¦Her son stayed.",
        "The U.N. Security Council met at 9 a.m. Monday.",
        "Take vitamin C. ¦It helps.",
        "Ask J. A. Smith or Ursula K. Le Guin.",
        "Acme Inc. President Ann Lee joined Apex Ltd. ¦She starts on Jan. 5.",
        "Maj. Reed lives on Oak St. ¦The house faces St. Mary's.",
        "A. The first choice is best.",
        'We saw "Help! The Musical" last night. |It was long.',
        'He said, "Stop! |Come back. |I can explain." |Nobody turned.',
        'She shouted "Run! |They are coming!" |We ran.',
        '"Who is it? |Speak up!" |Silence.',
        "Read 'Who's There? A Play' tonight. |It's short.",
        "He paid twice (why? Ask him) and left. |Odd.",
        'It says "the plan [...] Europe needs" here.',
    ],
    "Finnish": ["Tapasin prof. Virtasen 6. joulukuuta klo 12. |Hän asuu esim. Turussa."],
    "French": [
        "M. Dupont et Mme. Martin ont lu J.-P. Sartre, p. ex. Huis clos. |Ils ont aimé.",
        "Il a vu « Au secours ! Je rajeunis » hier. |Bien.",
        "Il a dit : « Viens ! |Il pleut. » |Elle est venue.",
    ],
    "German": [
        "Es kamen 3 Mio. Leute.",
        "Das kostet 2 Mrd. Euro zzgl. Steuern und dauert 3 Std. ¦Das ist viel.",
        "Sie feiert ihren 80. Geburtstag. |Alle kommen.",
        "Im 19. und 20. Jahrhundert wuchs die Stadt.",
        "Wir kommen Montag, 3. Oktober, in die Hauptstr. 5. |Bitte warten.",
        "Wir sehen uns am 3. ¦Dann reden wir.",
        "Es gilt ab 1. Januar. |Das Spiel endete 2 zu 1. |Alle jubelten.",
        "Er kam am 3. 5. 2031 auf ärztl. Rat. |Gut.",
        "Der Film „Lauf! Junge“ lief z. B. Freitag. |Frag Franz. |Er weiß es.",
    ],
    "Greek": [
        "Ο κ. Νίκος και ο καθ. Γ. Παπάς μένουν στην οδ. Ερμού. |Πού είσαι; |Εδώ.",
        "Μίλησε ο Γεωρ. Παπάς. |Ναι. |Καλά.",
    ],
    "Hebrew": ["הספר של א. ב. יהושע מצוין. |קראתי אותו."],
    "Hindi": [
        "डॉ. ए. पी. शर्मा आए।",
        "प्रो. एम. के. सिंह और पं. नेहरू उ. प्र. गए। |वे खुश थे।",
        "यह मेरा घर है. |मौसम अच्छा था. |उसने चाय ली. |ठीक.",
        "कीमत 50 रु. है। |ले लो।",
    ],
    "Indonesian": ["Bpk. Budi tinggal di Jl. Merdeka No. 5. |Rumahnya besar.", "Ada apel, jeruk, dll. |Silakan pilih."],
    "Italian": ["Il sig. Rossi e l'avv. Bianchi vedono la dott.ssa Neri. |Così è. |Andiamo."],
    "Japanese": [
        "映画『君の名は。』を見ました。|面白かった。",
        "『走れ！メロス』が好きです。|あなたは？",
        "彼は「待って！行かないで」と叫んだ。|雨だった。",
        "「おはよう。|元気？」|「とても元気。」",
    ],
    "Khmer": ["លោក ស. សុខា មកដល់ហើយ។ |សូមអង្គុយ។"],
    "Korean": [
        '"가자!" 하고 그가 말했다. |네. |좋아요.',
        "2031. 3. 15. 회의가 열렸다.",
        "《달려라! 하니》를 봤다. |재미있다.",
    ],
    "Lao": ["ດຣ. ສົມພອນ ມາແລ້ວ. |ເຊີນນັ່ງ."],
    "Malay": ["En. Ali dan Pn. Siti bekerja di Maju Sdn. Bhd. ¦Mereka rajin."],
    "Norwegian": ["Vi feirer 17. mai i f.eks. Bergen. |Nå må vi dra. |Toget går."],
    "Polish": ["Prof. Nowak mieszka przy ul. Długiej, m.in. Anna też. |W 1990 r. Polska się zmieniła. |Tak."],
    "Portuguese": ["A Sra. Costa mora na Av. Paulista, pág. 3. |Pois é. |Vamos."],
    "Russian": [
        "Театр им. Чехова стоит в г. Москве на ул. Ленина. |Это я. |Входите.",
        "Это стоит 5 руб. 20 коп. |Берите.",
        "Роман «Что делать?» Чернышевского читал Дж. Смит.",
        "Он купил хлеб, сыр и т. д. ¦Потом ушёл.",
    ],
    "Spanish": ["La Dra. Ruiz vive en EE. UU. desde 2020. |¿Y tú? |No. |Vivo en la Avda. Colón."],
    "Swahili": ["Bw. Juma na Dkt. Asha wamefika. |Karibu."],
    "Swedish": ["Vi såg t.ex. Malmö och S:t Eriks torg. |Det är en ö. |Hon tog det till sig. |Klart."],
    "Tagalog": ["Dumating sina G. Cruz at Gng. Reyes. |Salamat po."],
    "Thai": ["ผมพบ ดร. สมชาย ที่กทม. เมื่อวาน", "เกิดปี พ.ศ. 2540 ครับ |ขอบคุณ", "ถูกต้อง. |ไปกันเลย"],
    "Turkish": ["Doç. Dr. Ayşe 2. Dünya Savaşı uzmanı. |Bu bir ev. |Güzel.", "II. Mehmet geldi. |Saat 5. |Gidelim."],
    "Vietnamese": ["GS. Nam sống ở TP. Hồ Chí Minh. |Vâng ạ. |Tôi thích dân ca. |Hay lắm."],
}
ALL_CASES = [case for cases in CASES.values() for case in cases]
each_case = pytest.mark.parametrize(
    "marked", ALL_CASES, ids=[f"{language}{index}" for language in CASES for index in range(len(CASES[language]))]
)


def unmarked(marked):
    return re.sub("[|¦]", "", marked)


def sentences(parts, **options):
    segmenter = Segmenter(by_sentence=True, **options)
    return [segment.text for part in parts for segment in segmenter.feed(part)] + [
        segment.text for segment in segmenter.finish()
    ]


@each_case
def test_sentence_ends(marked):
    assert sentences([unmarked(marked)]) == [sentence.strip() for sentence in re.split("[|¦]", marked)]


@each_case
def test_only_an_end_in_doubt_waits_for_a_word(marked):
    for count, mark in enumerate(re.finditer(r"\|(?=(\W*\w))|¦(?=(\w+ \w))", marked), start=1):
        written = unmarked(marked[: mark.start()]) + (mark[1] or mark[2])
        assert len(Segmenter(by_sentence=True).feed(written)) == count


@pytest.mark.parametrize("opening", ["我看了《", "彼は『", "他举着“", 'We saw "', "We saw (", "Он читал «"])
@pytest.mark.parametrize("sentence", ["快跑！", "好的。", "Run now! "])
def test_a_mark_that_is_never_closed_holds_back_little(opening, sentence):
    first, *others = Segmenter(by_sentence=True).feed(opening + sentence * 30)
    assert len(first.text) < 60
    assert {segment.text for segment in others} == {sentence.strip()}


def test_a_paragraph_ends_the_word_that_is_waited_for():
    assert sentences("Is it the U.S. No\n\nFine") == ["Is it the U.S.", "No", "Fine"]


@pytest.mark.parametrize("unit", ["U.S. ", "U.S. The ", "am 1. ", "《a! ", 'a "b! ', "ए. ", "U.S. T" + "h" * 500])
def test_a_flood_of_doubts_holds_back_little(unit):
    text = unit * (5_000 // len(unit))
    assert sum(len(segment.text) + 1 for segment in Segmenter(by_sentence=True).feed(text)) > len(text) - 1_000


words = st.sampled_from([*sorted({word for case in ALL_CASES for word in unmarked(case).split()}), "\n", "\n\n"])
doubts = st.sampled_from(["U.S.", "**Inc.**", "am 3.", "x, 3.", "5.", "The", "Mai", "A", "*It*,", "[It](/a)", "[a"])


@given(st.lists(words | doubts, min_size=20, max_size=80).map(" ".join), st.booleans(), st.integers(1, 9))
def test_delivery_changes_nothing(text, by_clause, size):
    parts = [text[start : start + size] for start in range(0, len(text), size)]
    assert sentences(parts, by_clause=by_clause) == sentences([text], by_clause=by_clause)
