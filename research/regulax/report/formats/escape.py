"""Users' text stays text, in every format. Jinja does the same for HTML."""

import re
import unicodedata

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# An underscore inside a word, as in batch_norm, is already literal.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")

_LETTERS = "ß:ss æ:ae Æ:AE ø:o Ø:O œ:oe Œ:OE ł:l Ł:L"
_GREEK = "alpha beta gamma delta epsilon eta theta lambda mu rho sigma tau"
_LATEX = {
    **{character: rf"\{character}" for character in "&%$#_{}"},
    # Braces stop ligatures, and keep [ and * from being read as part of a preceding \\.
    **{character: f"{{{character}}}" for character in "[]*-'"},
    **{entry[0]: rf"\{entry[2:]}{{}}" for entry in _LETTERS.split()},
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): rf"$\{name}$"
        for name in _GREEK.split()
    },
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "\N{PLUS-MINUS SIGN}": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{HORIZONTAL ELLIPSIS}": r"\dots{}",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{SUPERSCRIPT TWO}": "$^2$",
    "\N{DEGREE SIGN}": r"$^\circ$",
}
_MARKS = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327"
_ACCENTS = dict(zip(_MARKS, "`'^~=u.\"rHvc", strict=True))


def printable(text: str) -> str:
    """Spell out line breaks, terminal codes and marks that would reorder the text around them."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if _is_control(c) else c for c in text)


def spelled(character: str) -> str:
    """For a character that the font lacks. Unlike an empty box, it keeps names apart."""
    return f"[U+{ord(character):04X}]"


def spreadsheet(text: str) -> str:
    """A CSV cell that is not run as a formula."""
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def latin(text: str) -> str:
    """With every character spelled out that plain LaTeX cannot set."""
    text = unicodedata.normalize("NFC", printable(text))
    return "".join(c if _latex_character(c) else spelled(c) for c in text)


def latex(text: str) -> str:
    """ASCII that any engine compiles, with no package."""
    return "".join(map(_latex_character, latin(text)))


def slug(text: str) -> str:
    """A part of a file name. Different texts may share one."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:40].strip("-")


def _is_control(character: str) -> bool:
    reorders = "\u202a" <= character <= "\u202e" or "\u2066" <= character <= "\u2069"
    return reorders or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if len(parts) == 2 and parts[0].isascii() and parts[0].isalpha() and parts[1] in _ACCENTS:
        return rf"\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    return ""
