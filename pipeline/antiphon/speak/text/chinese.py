"""How Mandarin says what it writes in digits and symbols.

Unlike in English, plain numbers are spelled out too: voices tend to read them digit by digit, or in English.
"""

import re
import unicodedata

from antiphon.speak.text.readings import any_of, compiled, cued

Match = re.Match[str]

# fmt: off
_CURRENCIES = {"¥": "元", "￥": "元", "$": "美元", "US$": "美元", "HK$": "港元", "€": "欧元", "£": "英镑"}
_UNITS = {
    "°C": "摄氏度", "℃": "摄氏度", "°F": "华氏度", "℉": "华氏度", "°": "度", "km": "公里", "m": "米",
    "cm": "厘米", "mm": "毫米", "m²": "平方米", "㎡": "平方米", "kg": "公斤", "g": "克", "mg": "毫克",
    "L": "升", "ml": "毫升", "mL": "毫升", "h": "小时", "min": "分钟", "ms": "毫秒", "km/h": "公里每小时",
}
_SYMBOLS = {
    "+": "加", "*": "乘", "×": "乘", "÷": "除以", "=": "等于", "≈": "约等于", "<": "小于", ">": "大于",
}
# fmt: on
_DIGITS = "零一二三四五六七八九"
_PLACES = ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十"))
# Before these, two is 两.
_MEASURES = re.compile(
    r" ?(?:[个位天周次人名件张本台辆条只份种元块岁倍点秒米克升斤万亿千家杯瓶项]|年(?!级)|小时|分钟|公[里斤])"
)
_LONGEST_QUANTITY = 9  # digits. More, with no commas and no unit, make an account or order number.


def _digits(text: str) -> str:
    return "".join(_DIGITS[int(character)] for character in text if character.isdecimal())


def _whole(number: int, leads: bool = True) -> str:
    for place, name in _PLACES:
        if number >= place:
            count, rest = divmod(number, place)
            head = "两" if count == 2 and place >= 1000 else _whole(count, leads)
            head = "" if leads and number < 20 else head
            tail = ("零" if rest < place // 10 else "") + _whole(rest, leads=False) if rest else ""
            return head + name + tail
    return _DIGITS[number]


def _number(written: str, following: str = "") -> str:
    plain = unicodedata.normalize("NFKC", written).replace(",", "")
    whole, _, fraction = plain.partition(".")
    if plain == "2" and _MEASURES.match(following):
        return "两"
    is_long = len(whole) > _LONGEST_QUANTITY and "," not in written and not _MEASURES.match(following)
    is_code = is_long or len(whole) > 16 or (len(whole) > 1 and whole[0] == "0")
    return (_digits(whole) if is_code else _whole(int(whole))) + (
        f"点{_digits(fraction)}" if fraction else ""
    )


def _quantity(match: Match) -> str:
    """A number or a range, with any sign, currency, scale and unit round it."""
    unit = match["unit"] or ""
    after = (match["scale"] or "") + (_CURRENCIES.get(match["currency"]) or _UNITS.get(unit, ""))
    following = after or match.string[match.end() :]
    said = "到".join(_number(match[end], following) for end in ("low", "high") if match[end])
    minus = ("零下" if unit in ("°C", "℃", "°F", "℉") else "负") if match["minus"] else ""
    return minus + ("百分之" if unit in ("%", "％") else "") + said + after


def _telephone(match: Match) -> str:
    return "，".join(_digits(group).replace("一", "幺") for group in re.findall(r"\d+", match[0]))


def _date(match: Match) -> str:
    return f"{_digits(match[1])}年{_whole(int(match[2]))}月{_whole(int(match[3]))}日"


def _time(match: Match) -> str:
    hour, minute, second = (int(part or 0) for part in match.groups())
    minutes = f"{'零' * (0 < minute < 10)}{_whole(minute)}分" if minute or second else ""
    return f"{_number(str(hour), '点')}点{minutes}{f'{_whole(second)}秒' if second else ''}"


_NUMBER = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:[.．]\d+)?"
_TELEPHONE = r"1[3-9]\d[ -]?\d{4}[ -]?\d{4}|0\d{2,3}-\d{7,8}|[48]00-\d{3,4}-\d{3,4}"
_NOT_AN_AMOUNT = r"(?![\d%％]|[.．,-]\d|[次个分元块人名位通条台部万亿字]|小时)"
_TO = r" ?[-–—~～] ?"

# Earlier readings claim their text first.
_CODES = (
    cued(
        r"(?:拨打|拨|致电|呼叫|电话|热线|专线|分机|手机|客服|报警|急救|火警)(?:号码|号)?[是为]?[：:]? ?",
        rf"(?<![\d.,])\d{{3,8}}{_NOT_AN_AMOUNT}",
        _telephone,
    ),
    # "打" is also to score, to pay and to type, so only the public services' numbers follow it.
    cued(
        r"打 ?",
        rf"(?<!\d)(?:11[0-49]|12[02]|999|911|12\d{{3}}|9[56]\d{{3}}|100\d\d){_NOT_AN_AMOUNT}",
        _telephone,
    ),
    *compiled(
        (r"(?<![\d.,])(?:11[09]|12[02]|12\d{3}|9[56]\d{3})(?=报警|急救|热线|救护|火警|电话|客服)", _telephone)
    ),
)
_NUMBERS = compiled(
    # Names such as MP3 and H100 are left to the voice, and versions and addresses are read by their parts.
    (r"[A-Za-z]+\d[A-Za-z\d]*(?![.\d])", r"\g<0>"),
    (r"(?<!\d)(\d{4})[-/.](0?[1-9]|1[0-2])[-/.](3[01]|[12]\d|0?[1-9])(?!\.?\d)", _date),
    (r"(?<!\d)\d+(?:\.\d+){2,}", lambda match: "点".join(map(_digits, match[0].split(".")))),
    (
        rf"(?<![\d.,])(?:[1１][89８９]|[2２][0０])\d\d(?:{_TO}\d{{4}})?(?= ?年)",
        lambda match: "到".join(map(_digits, re.findall(r"\d+", match[0]))),
    ),
    (r"(?<!\d)0[1-9](?=[月日号点])", lambda match: _digits(match[0][1])),
    (rf"(?<![\d.])(?:\+86[ -]?)?(?:{_TELEPHONE})(?!\d)", _telephone),
    (r"(?:(?<=[码号])|(?<=[码号][是为：:])) ?\d{4,}(?![\d.,元])", lambda match: _digits(match[0])),
    (r"(?<![\d:：])([01]?\d|2[0-4])[:：]([0-5]\d)(?:[:：]([0-5]\d))?(?![\d:：])", _time),
    (rf"(?<=[:：]\d\d){_TO}(?=\d)|(?<=[日号点月年]){_TO}(?=\d)", "到"),
    (r"(?<=\d)[:：](?=\d)", "比"),
    (r"(?<![\d/.])(\d+)/(\d+)(?![\d/])", lambda match: f"{_number(match[2])}分之{_number(match[1])}"),
    (r"(?<=第) ?2(?![\d.,])", "二"),
    (r"(?<=\d) ?- ?(?=\d+ ?=)", "减"),
    (
        rf"(?P<minus>(?<![A-Za-z\d%)])[-−])?(?P<currency>{any_of(_CURRENCIES)})?(?P<low>{_NUMBER})"
        rf"(?:[%％]?{_TO}(?P=currency)?(?P<high>{_NUMBER})(?! ?=))?(?P<scale>[万亿]+)?"
        rf"(?: ?(?P<unit>[%％]|(?:{any_of(_UNITS)})(?![A-Za-z])))?(?(currency)元?)",
        _quantity,
    ),
    (r"\d+", lambda match: _number(match[0])),
    (rf"(?<=\d) ?({any_of(_SYMBOLS)}) ?(?=-?\d)", lambda match: _SYMBOLS[match[1]]),
    (r"[Ａ-Ｚａ-ｚ]+", lambda match: unicodedata.normalize("NFKC", match[0])),
    (r" ?& ?", "和"),
)
CHINESE = (*_CODES, *_NUMBERS)
