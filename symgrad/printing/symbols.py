"""Names and numbers in LaTeX, by commands that LaTeX, MathJax and KaTeX all know."""

from __future__ import annotations

import re
import unicodedata

from symgrad.printing.subjects import as_name, one_line

_GREEK = frozenset(
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega".split()
)
_ACCENTS = ("hat", "bar", "tilde", "dot")
# These stay outside \text, where MathJax would show the backslash.
_SPECIAL = {letter: f"\\{letter}" for letter in "{}$&#%_ "} | {
    "\\": r"{\backslash}", "^": r"\hat{\ }", "~": r"{\sim}", "`": r"\grave{\ }", "<": "{<}",
    ">": "{>}", "|": "{|}", '"': r'\texttt{"}', "'": r"\texttt{'}", "-": r"\text{-}",
}  # fmt: skip


def words(text: str) -> str:
    """Any text, upright and letter for letter."""
    runs = re.findall(r"""[^{}$&#%_ \\^~`<>|"'-]+|.""", one_line(text))
    return "".join(_SPECIAL.get(run) or rf"\text{{{run}}}" for run in runs)


def _letter(name: str) -> str | None:
    if len(name) == 1 and name.isascii():
        return name if name.isalpha() else None
    if len(name) == 1:
        match = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(name, ""))
        name = "" if not match else match[2].lower() if match[1] == "SMALL" else match[2].title()
    name = "lambda" if name in ("lamda", "lambda_") else "Lambda" if name == "Lamda" else name
    return f"{{\\{name}}}" if name in _GREEK else None


def symbol(name: str) -> str:
    """A letter, with an accent or a subscript, if the name plainly is one. Otherwise its words."""
    if letter := _letter(name):
        return letter
    match = re.fullmatch(r"([^\W\d_]+)(?:_([^\W_]+)|([0-9]+))", name)
    if not match or not (letter := _letter(match[1])):
        return words(name if as_name(name) == name else f"'{name}'")
    index = match[2] or match[3]
    if index in _ACCENTS:
        return rf"\{index}{{{letter}}}"
    is_number = index.isascii() and index.isdigit()
    return f"{letter}_{{{index if is_number else _letter(index) or words(index)}}}"


def number(text: str) -> str:
    """From Python's spelling of a number without a sign."""
    if match := re.fullmatch(r"([\d.]+?)(?:\.0)?(?:e\+?(-?)0*(\d+))?", text):
        digits, power = match[1], f"10^{{{match[2]}{match[3]}}}"
        return digits if not match[3] else power if digits == "1" else rf"{digits} \times {power}"
    return r"\infty" if text == "inf" else words(text)
