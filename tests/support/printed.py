"""Whether a line that the manual shows agrees with one that was printed.

Words and verdicts must be the same. A result must lie within three σ of the one shown. Any other
number must be within a factor, ``scatter``, since dynamics is chaotic and processors round
differently.
"""

import math
import re

NUMBER = r"(?<![\w.])[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?"
# A value and its σ: in a sentence, or in a row of properties, where a temperature may come first.
RESULT = re.compile(
    rf"({NUMBER}) ± ({NUMBER})|^\w+ (?:\d+ (?=(?:{NUMBER} ){{4}}))?({NUMBER}) ({NUMBER}) .*\byes\b"
)
CLOSE = 1.05


def _essence(line):
    """What an atom meets first is chance, and an untrusted number means nothing."""
    line = " ".join(re.sub("─+", "─", line).split())
    line = re.sub(r"(stopped the run at step \d+).*", r"\1", line)
    return re.sub(r"^(\w+) .* NO\b.*", r"\1 NO", line)


def _last_digit(number):
    digits, _, power = number.partition("e")
    return 10.0 ** (int(power or 0) - len(digits.partition(".")[2]))


def _near(shown, printed, scatter):
    """Small counts, and rounding, get one unit of the last digit."""
    unit = _last_digit(shown)
    low, high = sorted((float(each.replace(",", "")) for each in (shown, printed)), key=abs)
    if low * high < 0:
        return abs(high - low) <= scatter * unit
    return abs(high) <= scatter * (abs(low) + unit * (scatter > CLOSE or "." in shown))


def agrees(shown, printed, scatter=CLOSE):
    lines = _essence(shown), _essence(printed)
    if len({re.sub(NUMBER, "#", line) for line in lines}) > 1:
        return False
    values = {each.start(1 if each[1] else 3) for each in RESULT.finditer(lines[0])}
    ours, theirs = ([*re.finditer(NUMBER, line)] for line in lines)
    for index, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        if a.start() in values:
            sigma = math.hypot(float(ours[index + 1][0]), float(theirs[index + 1][0]))
            if not abs(float(a[0]) - float(b[0])) <= 3 * sigma + _last_digit(a[0]):
                return False
        elif not _near(a[0], b[0], scatter):
            return False
    return True
