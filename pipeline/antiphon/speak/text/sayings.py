"""The English words for a matched date, time, amount or address."""

import re

from antiphon.speak.text import vocabulary as words

Match = re.Match[str]


def address(match: Match) -> str:
    """A link is said as its site: nobody can take down a path by ear."""
    return re.sub(r"[.@_+-]", lambda mark: f" {words.ADDRESS_MARKS[mark[0]]} ", match[1])


def ordinal(day: str) -> str:
    number = int(day)
    return f"{number}{'th' if 10 < number < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _year(year: str) -> str:
    """espeak-ng reads 1984 as "nineteen hundred eighty-four" and 1776 as a quantity."""
    if not "1010" <= year <= "1999":
        return year
    century, rest = year[:2], int(year[2:])
    return f"{century} {'hundred' if rest == 0 else f'oh {rest}' if rest < 10 else rest}"


def _month(month: str) -> str:
    if month.isdigit():
        return words.MONTHS[int(month) - 1]
    return next(name for name in words.MONTHS if name.startswith(month[:3]))


def years(match: Match) -> str:
    return " to ".join(_year(year) for year in re.findall(r"\d+", match[0]))


def month_and_year(match: Match) -> str:
    return f"{_month(match[1])} {_year(match[2])}"


def date(match: Match) -> str:
    parts = match.groupdict()
    until = f" to {ordinal(parts['until'])}" if parts.get("until") else ""
    year = f", {_year(parts['year'])}" if parts["year"] else ""
    return f"{_month(parts['month'])} {ordinal(parts['day'])}{until}{year}"


def day_first_date(match: Match) -> str:
    article = "" if match.string[: match.start()].lower().endswith("the ") else "the "
    year = f" {_year(match['year'])}" if match["year"] else ""
    return f"{article}{ordinal(match['day'])} of {_month(match['month'])}{year}"


def numeric_date(match: Match) -> str:
    month, day = sorted((int(match[1]), int(match[3])))
    if 1 <= month <= 12 and (12 < day <= 31 or day == month):
        return f"{words.MONTHS[month - 1]} {ordinal(str(day))}, {_year(match[4])}"
    # Either order is possible, so it is said in the order written.
    return f"{int(match[1])}, {int(match[3])}, {_year(match[4])}"


def time(match: Match) -> str:
    hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
    on_the_hour = "" if half else " o'clock" if 1 <= hour <= 12 else " hundred"
    minutes = on_the_hour if minute == 0 else f" oh {minute}" if minute < 10 else f" {minute}"
    return f"{hour}{minutes}{f' {half.upper()}M' if half else ''}"


def _counted(number: str, name: str) -> str:
    singular, _, plural = name.partition("|")
    return f"{number} {singular if number == '1' else plural or singular + 's'}"


def money(match: Match) -> str:
    major, minor = words.CURRENCIES[match["sign"]]
    amount, upper = (
        f"{match[number]} {words.SCALES.get(match[scale].lower(), match[scale].strip())}"
        if match[scale]
        else match[number]
        for number, scale in (("amount", "scale"), ("upper", "upper_scale"))
    )
    if upper:
        return f"{amount} to {_counted(upper, major)}"
    whole, _, cents = amount.partition(".")
    if not minor or len(cents) != 2:
        return _counted(amount, major)
    parts = [_counted(whole, major)] if whole != "0" or cents == "00" else []
    return " and ".join(parts + ([_counted(str(int(cents)), minor)] if cents != "00" else []))


def measure(match: Match) -> str:
    lower = f"{match['lower']} to " if match["lower"] else ""
    return lower + _counted(match["amount"], words.UNITS[match["unit"].replace(" ", "")])


def in_groups(number: str) -> str:
    """Digit by digit, with a pause after every three or four of a long one."""
    if len(number) <= 5:
        return " ".join(number)
    size = 4 if len(number) % 4 == 0 or len(number) == 11 else 3
    head = number[: len(number) % size] if size == 4 else ""
    groups = re.findall(rf"\d{{{size}}}(?:\d\Z)?|\d+", number[len(head) :])
    return ", ".join(" ".join(group) for group in filter(None, [head, *groups]))


def digits(match: Match) -> str:
    groups = ", ".join(map(in_groups, re.findall(r"\d+", match[0])))
    return f"plus {groups}" if match[0].startswith("+") else groups


def decade(match: Match) -> str:
    century = f"{match[1]} " if match[1] else ""
    return "2 thousands" if match[0].startswith("2000") else century + words.DECADES[int(match[2])]


def number_range(match: Match) -> str:
    lower, upper = (float(number.replace(",", "")) for number in match.groups())
    return f"{match[1]} to {match[2]}" if lower < upper or upper <= 12 else match[0]
