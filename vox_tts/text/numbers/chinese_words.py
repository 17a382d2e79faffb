"""The Chinese words for a number whose kind is known, and the names of currencies and units."""

import regex
from cn2an import an2cn

CURRENCIES = {"¥": "元", "￥": "元", "$": "美元", "€": "欧元", "£": "英镑"}
# fmt: off
UNITS = {
    "mg": "毫克", "g": "克", "kg": "千克", "mm": "毫米", "cm": "厘米", "km": "公里", "km/h": "公里每小时",
    "ml": "毫升", "mL": "毫升", "ms": "毫秒", "Hz": "赫兹", "kW": "千瓦", "kWh": "千瓦时", "mAh": "毫安时",
    "°": "度", "°C": "摄氏度", "℃": "摄氏度", "°F": "华氏度",
}
# fmt: on

_DIGITS = str.maketrans("0123456789", "零一二三四五六七八九")


def cardinal(number: str, counts: bool = False) -> str:
    """Spell an amount. Two is 两 where it `counts` things, or thousands and more."""
    if number == "2" and counts:
        return "两"
    whole, point, decimals = number.replace(",", "").partition(".")
    words = regex.sub("^二(?=[千万亿])", "两", an2cn(whole))
    if point:
        words += f"点{digits(decimals)}"
    return words


def digits(number: str) -> str:
    """Spell a number digit by digit."""
    return number.translate(_DIGITS)


def date(year: str, month: str, day: str) -> str:
    return f"{digits(year)}年{an2cn(int(month))}月{an2cn(int(day))}日"


def clock(hour: str, minute: str) -> str:
    hours = cardinal(str(int(hour)), counts=True)
    if minute == "00":
        return f"{hours}点"
    if minute.startswith("0"):
        return f"{hours}点{digits(minute)}分"
    return f"{hours}点{cardinal(minute)}分"
