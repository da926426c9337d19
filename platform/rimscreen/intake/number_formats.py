"""A cell's value as its spreadsheet shows it. An id such as `A0123` may be 123 under the format `"A"0000`."""

import operator
import re
from decimal import Decimal
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+(?:\.\d+)?)\]")
_TESTS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<>": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_PADDING = {"0": "0", "#": "", "?": " "}  # for each kind of place that has no digit


def shown_text(text: str, number_format: str) -> str:
    tokens = _sections(number_format)[-1]
    return "".join(text if token == "@" else _literal(token) for token in tokens) if "@" in tokens else text


def shown_number(value: float, number_format: str) -> str:
    """In full where the format would round it, since two ids would then be one."""
    if abs(value) >= 1e15:  # the spreadsheet has rounded it, and it stays in a form that is refused
        return f"{value:E}"
    plain = f"{Decimal(f'{value:.15g}'):f}"
    tokens = next((one for one in _sections(number_format) if _applies(one, value)), ())
    if value < 0 or not {"%", "E", "e"}.isdisjoint(tokens):
        return plain
    if _PADDING.keys().isdisjoint(tokens):
        whole = ("general", "@")
        if not any(token.lower() in whole for token in tokens):
            return plain
        return "".join(plain if token.lower() in whole else _literal(token) for token in tokens)
    point = tokens.index(".") if "." in tokens else len(tokens)
    units, _, decimals = plain.partition(".")
    if len(decimals) > sum(token in _PADDING for token in tokens[point:]):
        return plain
    return _units(units.lstrip("0"), tokens[:point]) + "".join(_fill(decimals, tokens[point:]))


@lru_cache(256)
def _sections(number_format: str) -> list[tuple[str, ...]]:
    sections: list[tuple[str, ...]] = [()]
    for token in _TOKEN.findall(number_format[:255]):
        if token == ";":
            sections.append(())
        else:
            sections[-1] += (token,)
    return sections


def _applies(section: tuple[str, ...], value: float) -> bool:
    conditions = filter(None, map(_CONDITION.fullmatch, section))
    return all(_TESTS[condition[1]](value, float(condition[2])) for condition in conditions)


def _units(digits: str, tokens: tuple[str, ...]) -> str:
    """They fill the places from the right, and the first place takes any that are left over."""
    places = [at for at, token in enumerate(tokens) if token in _PADDING] or [len(tokens)]
    before, within, after = tokens[: places[0]], tokens[places[0] : places[-1] + 1], tokens[places[-1] + 1 :]
    if "," in within:
        body = f"{int(digits or 0):,}"
    else:
        spare = ("#",) * max(len(digits) - sum(token in _PADDING for token in within), 0)
        body = "".join(reversed(_fill(digits[::-1], (spare + within)[::-1])))
    return "".join([*map(_literal, before), body, *map(_literal, after)])


def _fill(digits: str, tokens: tuple[str, ...]) -> list[str]:
    left = iter(digits)
    return [next(left, _PADDING[token]) if token in _PADDING else _literal(token) for token in tokens]


def _literal(token: str) -> str:
    if token.startswith("[$"):  # a currency's sign, and then a language
        return token[2:-1].partition("-")[0]
    return {'"': token[1:-1], "\\": token[1:], "_": " ", "*": "", "[": ""}.get(token[0], token)
