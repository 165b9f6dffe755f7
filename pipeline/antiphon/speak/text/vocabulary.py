"""The English names of things written short. A name is "singular|plural" unless its plural just adds an s."""

# fmt: off
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)
DECADES = (
    "hundreds", "tens", "twenties", "thirties", "forties", "fifties", "sixties", "seventies", "eighties",
    "nineties",
)
CURRENCIES = {
    "$": ("dollar", "cent"), "US$": ("US dollar", "cent"), "A$": ("Australian dollar", "cent"),
    "C$": ("Canadian dollar", "cent"), "€": ("euro", "cent"), "£": ("pound", "penny|pence"),
    "₹": ("rupee", "paisa|paise"), "¥": ("yen|yen", ""), "₩": ("won|won", ""),
    "USD": ("US dollar", "cent"), "EUR": ("euro", "cent"), "GBP": ("pound", "penny|pence"),
}
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}
# "in" and "s" are left out: they are more often a word and a plural.
UNITS = {
    "%": "percent|percent", "¢": "cent", "€": "euro", "USD": "US dollar", "EUR": "euro", "GBP": "pound",
    "°": "degree", "°C": "degree Celsius|degrees Celsius", "°F": "degree Fahrenheit|degrees Fahrenheit",
    "mm": "millimeter", "cm": "centimeter", "m": "meter", "km": "kilometer", "ft": "foot|feet", "yd": "yard",
    "mi": "mile", "m²": "square meter", "km²": "square kilometer", "m³": "cubic meter",
    "mg": "milligram", "g": "gram", "kg": "kilogram", "oz": "ounce", "lb": "pound", "lbs": "pound",
    "ml": "milliliter", "mL": "milliliter", "L": "liter", "tsp": "teaspoon", "tbsp": "tablespoon",
    "ms": "millisecond", "sec": "second", "min": "minute", "mins": "minute", "h": "hour", "hr": "hour",
    "hrs": "hour", "mph": "mile per hour|miles per hour", "km/h": "kilometer per hour|kilometers per hour",
    "m/s": "meter per second|meters per second",
    "KB": "kilobyte", "kB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte",
    "Mbps": "megabit per second|megabits per second", "Gbps": "gigabit per second|gigabits per second",
    "Hz": "hertz|hertz", "kHz": "kilohertz|kilohertz", "MHz": "megahertz|megahertz",
    "GHz": "gigahertz|gigahertz", "V": "volt", "W": "watt", "kW": "kilowatt", "kWh": "kilowatt hour",
    "kcal": "kilocalorie", "dB": "decibel",
}
RATES = {
    "s": "second", "min": "minute", "hr": "hour", "hour": "hour", "day": "day", "night": "night",
    "week": "week", "mo": "month", "month": "month", "yr": "year", "year": "year", "kg": "kilogram",
    "lb": "pound", "person": "person",
}
FRACTIONS = {
    "1/2": "one half", "1/3": "one third", "2/3": "two thirds", "1/4": "one quarter", "3/4": "three quarters",
}
TITLES = {
    "Dr": "Doctor", "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Prof": "Professor", "Rev": "Reverend",
    "Gen": "General", "Sen": "Senator", "Gov": "Governor", "Capt": "Captain", "Lt": "Lieutenant",
    "Col": "Colonel", "Sgt": "Sergeant", "Mt": "Mount", "St": "Saint",
}
STREETS = {"St": "Street", "Dr": "Drive"}
ABBREVIATIONS = {
    "e.g": "for example", "E.g": "For example", "i.e": "that is", "I.e": "That is", "etc": "et cetera",
    "vs": "versus", "approx": "approximately", "Jr": "Junior", "Sr": "Senior", "Dr": "Doctor", "St": "Street",
    "Ave": "Avenue", "Blvd": "Boulevard", "Rd": "Road", "Dept": "Department", "Ltd": "Limited", "Inc": "Inc",
    "U.S": "US", "U.S.A": "USA", "U.K": "UK", "Ph.D": "PhD",
}
ADDRESS_MARKS = {".": "dot", "@": "at", "_": "underscore", "-": "dash", "+": "plus"}
SYMBOLS = {
    "*": "times", "×": "times", "÷": "divided by", "**": "to the power of", "^": "to the power of",
    "=": "equals", "==": "equals", "!=": "is not equal to", "≠": "is not equal to", "≈": "is about",
    "<": "less than", ">": "greater than", "<=": "at most", "≤": "at most", ">=": "at least", "≥": "at least",
    "±": "plus or minus", "&": "and", "%": "percent", "→": "to", "->": "to", "=>": "to", "_": " ",
    "C#": "C sharp",
}
# fmt: on
