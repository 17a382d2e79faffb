"""Cues: tests of the Chinese words around a number, in both scripts. `after_label` holds after a label."""

from vox_tts.text.numbers.grammar import NUMBER, beside, follows, precedes

OR_SO = rf"(?: ?[到至或和、] ?{NUMBER}){{0,5}} ?"  # in 2到3天, both have the one measure word
_IS = "[是为為]?[:：]? ?"

# Measure words. Before one that counts, 2 is 两; before one that ranks, it is 二.
_RANKS = "年[级級]|季度|次[方元]|分之|[点點][0-9](?![0-9分])|[号號月日楼樓班级級等期路两兩比]"
_COUNTS = (
    "[个個位名人只隻条條张張本件次天年周週岁歲点點分秒元块塊角毛斤克吨噸米里升倍种種家台辆輛份杯瓶碗双雙套篇首句页頁"
    "场場项項款部枚颗顆片座间間所封支把架批遍趟亩畝万萬亿億千百成户戶口头頭棵根箱包袋盒笔筆门門步圈轮輪]"
    "|小[时時]|公[里斤分顷頃]|厘米|毫[米升克秒]|平方|立方|[美欧歐港]元|英[镑鎊里尺寸]|星期"
)
# These words only begin as a measure word does.
_LOOKALIKES = "次[列火][车車]|所示|分[析为為别別]|成[本功]|[点點][击擊]|[项項]目|[条條]款|部[队隊]|[页頁]面|把手"
counting = precedes(rf"{OR_SO}(?!{_RANKS}|{_LOOKALIKES})(?:{_COUNTS})")
ranking = precedes(rf"{OR_SO}(?:{_RANKS})")
measuring = precedes(rf"{OR_SO}(?!{_LOOKALIKES})(?:{_COUNTS}|[多余餘字行层層度票寸]|(?<=\.\d)[折级級])")
before_yuan = precedes(r" ?(?:[美欧歐港]?元(?![旦宵年])|[块塊])")

# Names, codes and amounts. What follows a label may begin with any character: 方案2成本, iPad 2只卖.
after_label = follows(r"(?:[图圖]|(?<![发發代])表|方案|步[骤驟]|[问問][题題]|[选選][项項]|版本|排名|\p{Latin} ) ?")
# Said digit by digit: 1米75, 9秒58, 9·11, 90后, 85折, QQ号是123400.
in_digits = beside(r"\d[米秒·]|[号號][是为為:：] ?(?=\d{4})", r"·\d|(?<=\d\d)[后後折式室届屆]")
after_ordinal = follows(r"第 ?(?:[0-9]{1,4}[、和或到至] ?){0,5}")
after_total = follows(r"(?:[共有约約达達为為到近]|超[过過]|等[于於]) ?")
before_latin = precedes(r" \p{Latin}")
before_han = precedes(r"\p{Han}")

# Money, data, fractions and ratios.
before_currency = precedes(r" ?(?:[多余餘到至]|\p{Han}{0,2}[元币幣镑鎊块塊]|美金|\p{Latin})")
after_currency = follows(r"(?:(?<!人民)[币幣]|[日港加澳新]元|日本|香港|台[湾灣])\p{Han}{0,3}[:：]? ?")
before_data = precedes(r" ?的?(?:[内內运運显顯]存|流量|硬[盘盤]|版)")
# A date has the form of a fraction, and many of its neighbours: 3/8的活动, 参加了3/8的, 约3/8见.
before_share = precedes(
    r" ?(?:以[上下]|[杯勺个個]|的(?:人|[学學]生|[员員]工|用[户戶]|居民|受[访訪]者|"
    r"[时時][间間]|面[积積]|土地|收入|[概几機]率))"
)
after_share = follows(
    r"(?:[占佔]了?|大[约約]|(?<!\p{Han})[约約]|[将將接]近|超[过過]|不到|(?:[增减減缩縮提降]\p{Han}|下降|完成)了) ?"
)
ratio = beside(
    rf"比[分例为為是]{_IS}", r" ?(?:[战戰获獲大险險]?[胜勝]|[击擊]败|[领領]先|不[敌敵]|落[后後]|的比|[兑兌]|稀[释釋])"
)

# Telephone numbers and other codes.
after_telephone = follows(rf"(?:(?:电话|電話|热线|熱線|拨打|撥打|致电|致電)(?:号码|號碼)?|手机号码?|手機號碼?){_IS}")
after_code = follows(rf"(?:[证證密号號件编編态態误誤][码碼]|[尾编編单單工学學卡账帳间間][号號]|邮编|郵編){_IS}")

# Times and years.
after_time_of_day = follows(
    rf"(?:[上中下]午|[早晚]上|凌晨|傍晚|[今明昨每][天早晚]|[日号號]|时间|時間|[周期][一二三四五六日天]){_IS}"
)
after_stopwatch = follows(rf"(?:成[绩績]|[用耗][时時]|[时時][长長]|剩[下余餘]?){_IS}")
before_year = precedes(rf"{OR_SO}年(?![级級])")
before_duration = precedes(rf"{OR_SO}年(?:的?(?:历史|歷史|古|文明|时间|時間|经验|經驗|寿命|壽命)|之久|多|半)")
before_ago = precedes(rf"{OR_SO}年[以之]?[前后後来來内內]")
before_event = precedes(rf"{OR_SO}年(?![的间間里裡以之了一])\p{{Han}}")
before_month = precedes(rf"{OR_SO}年(?: ?[0-9]{{1,2}} ?月|[代初底末]|出?生)")
after_duration = follows(
    r"(?:距今|长达|長達|[历歷][经經时時]|[经經][历歷]|徒刑|(?<!到)了|[有近约約过過龄齡续續])(?:[0-9]{1,4}[到至])? ?"
)
# Any name may be an era's, so only these show that a year or two is a length of time: 保修2年, but not 贞观2年.
as_length = beside(
    r"(?:(?<!\p{Han} ?)|(?:[每满滿需要等用花共隔这這那前后後为為是期]|保修|[质質]保|工作|至少|最多|不到) ?)(?=\d)",
    rf"{OR_SO}年(?:了|以[上下])",
)
after_when = follows(r"(?:公元前?|[在于於从從自]|(?<!\d)[到至]了?) ?")
after_era = follows(r"(?:公元前?|民[国國]) ?")
