"""Bytes to text."""

import codecs
import re

from somcli.errors import InputError, reading_key

# A table has too few words to tell one code page from another, so only the commonest is tried.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

# What other encodings look like when read as Windows-1252: UTF-8's pairs, words of another
# script, and the letters of Central Europe.
_GARBLED = re.compile(
    r"[ÂÃÄÅ][^\0-\x7fÀ-ÿ]|[^\0-\x7f]{3}|ƒ|(?<![A-Za-z])[^\0-\x7f\xa0]{2}(?![A-Za-z])"
    r"|[a-zà-ÿ][³¹¾¿][a-zà-ÿ]|£[a-z]*[à-ÿ]|[a-z][Ž”„\u201a][a-z]|[Ž\u2039\u02c6‰Œ][@-`{-~]"
)


def detect(content: bytes, source: str) -> str:
    if content.isascii() and b"\0" not in content:
        return "utf-8"
    import chardet

    found = chardet.detect(content, max_bytes=len(content), include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise InputError(
            f"{source} is not text: it looks like {found['mime_type']}. Give the file the "
            f"extension of its format, or set {reading_key('encoding')}."
        )
    return codecs.lookup(found["encoding"]).name


def decode(content: bytes, source: str) -> str:
    return content.decode(detect(content, source), "replace").removeprefix("\ufeff")


def is_garbled(text: str) -> bool:
    return bool(_GARBLED.search(text))


def wrong_encoding(place: str, text: str | bytes, encoding: str) -> InputError:
    return InputError(
        f"{place}: {text[:60]!r} may not be {encoding}. Set {reading_key('encoding')} to the "
        "file's own, such as cp1252, cp1250, cp1251, shift_jis or gbk, or save it as UTF-8."
    )
