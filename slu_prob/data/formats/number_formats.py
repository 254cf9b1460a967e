"""Excel number formats that change what a cell says: `007`, `50%` and `$20`.

Unlike in Excel, a number is never rounded, and its digits are not grouped.
"""

import re
from decimal import Decimal

BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}  # by numFmtId; a workbook does not define these

# Quoted or escaped text, a currency as in `[$€-407]`, a colour or condition, and padding.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].')
_CURRENCY = re.compile(r"[A-Z]{0,2}\$|[£¥€₹₩₽₺₪₫฿]")
_DIGIT_MASK = re.compile(r"0[-0 ]*0")  # as for a postal code: `00000-0000`


def apply_number_format(value: float, code: str) -> str | None:
    """Format `value` with the format `code`, or return None if the plain number is equivalent."""
    section = code.partition(";")[0]
    placeholders = _LITERAL.sub("", section)
    visible = _LITERAL.sub(lambda match: "".join(match.groups("")), section).strip()
    number = Decimal(f"{value:.15g}")  # Excel's precision
    if "%" in placeholders:
        return f"{number.scaleb(2):f}%"
    if "%" in visible:  # a literal sign, which does not scale the number
        return f"{number:f}%"
    if currency := _CURRENCY.search(visible):
        amount = re.sub(r"\.\d$", r"\g<0>0", f"{abs(number):f}")  # 2.5 is 2.50
        return f"{'-' * (number < 0)}{currency[0]}{amount}"
    if _DIGIT_MASK.fullmatch(visible) and value >= 0 and value == int(value):
        digits = list(str(int(value)).zfill(visible.count("0")))
        masked = [digits.pop() if symbol == "0" else symbol for symbol in reversed(visible)]
        return "".join([*digits, *reversed(masked)])
    return None
