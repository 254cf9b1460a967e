"""Word-by-word translation of times into English, for languages without word lists.

It uses dateparser's dictionaries but not its parser. An unknown word is left in the text, where it
makes the grammar fail.
"""

import re

from slu_prob.models.values.lexer import TEXT2NUM_LANGUAGES

# Words that dateparser deletes although they change the value, such as "until" and "from".
_DELETED_WORDS = {
    "ar": "مساء|هـ",
    "bg": r"\b(?:до|от|под)\b",
    "hi": "से|^कल|परसों",  # the last two mean both a past and a future day
    "hu": r"(?:ig|t[óő]l)\b",
    "ko": "까지|부터",
}
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F])
# dateparser writes "tomorrow" as "in 1 day", and both "next week" and "in a week" as "in 1 week".
_RELATIVE_NAMES = {
    "2 day ago": "the day before yesterday",
    "1 day ago": "yesterday",
    "0 day ago": "today",
    "in 1 day": "tomorrow",
    "in 2 day": "the day after tomorrow",
    "0 day": "today",
    "0 second ago": "now",
} | {
    name.format(unit): f"{word} {unit}"
    for name, word in (("1 {} ago", "last"), ("0 {} ago", "this"), ("in 1 {}", "next"))
    for unit in ("week", "month", "year", "decade")
}
_RELATIVE_NAME = re.compile(rf"(?<![\d.,])(?:{'|'.join(_RELATIVE_NAMES)})(?! ago)")
_DURATION = re.compile(r" \d+ (?:day|hour|minute)")
# Remnants of translation: "pm3:00", "2027 year" and "2027-3-".
_REMNANT = re.compile(r"([ap]m)(?=\d)|(?<=\b\d{4}) ?year(?!s)|(?<=\d)-\s*$")


def list_languages() -> list[str]:
    from dateparser.data import language_order

    return list(language_order)


def translate_time(text: str, language: str) -> str:
    """Return ``text`` in English, or an empty string if translation would lose a word."""
    from dateparser.conf import settings
    from dateparser.languages.loader import default_loader
    from text_to_num import alpha2digit

    text = text.lower().translate(_DIRECTION_MARKS)
    if language in _DELETED_WORDS and re.search(_DELETED_WORDS[language], text):
        return ""
    if language in TEXT2NUM_LANGUAGES:
        text = alpha2digit(text, language, threshold=0)
    locale = default_loader.get_locale(language)

    def translate_relative_name(match: re.Match[str]) -> str:
        phrases = locale.info.get("relative-type", {}).get(match[0], ())
        is_named = any(phrase.lower() in text for phrase in phrases)
        if not is_named and _DURATION.match(match.string, match.end()):
            return match[0]
        if is_named or match[0][0] == "0" or "day" in match[0]:
            return f" {_RELATIVE_NAMES[match[0]]} "
        return match[0] if "1" in text else f"{match[0]} or {_RELATIVE_NAMES[match[0]]}"

    english = locale.translate(text, keep_formatting=True, settings=settings)
    return _REMNANT.sub(r" \1 ", _RELATIVE_NAME.sub(translate_relative_name, english))
