"""Bytes to text."""

from somcli.errors import InputError

# A few accented letters fit several code pages equally well; the commoner then wins.
_NARROW = {"utf_8": 9, "cp1252": 0.1, "cp1250": 0.01, "cp1251": 0}
_WIDE = {"utf_32": 2, "utf_16": 1, "utf_16_le": 0.01, "utf_16_be": 0}


def detect(content: bytes, source: str) -> str:
    from charset_normalizer import from_bytes

    preference = _WIDE if b"\0" in content else _NARROW
    scores = {
        name: match.chaos - preference[name]
        for match in from_bytes(content, cp_isolation=list(preference), threshold=1.0)
        for name in match.could_be_from_charset
    }
    if not scores:
        has = " It has NUL bytes." * (preference is _WIDE)
        raise InputError(
            f"{source}: this is not text in a known encoding.{has} Set input.encoding "
            "(or --encoding), or give the file the extension of its format."
        )
    return min(scores, key=scores.__getitem__).replace("_", "-")


def decode(content: bytes, source: str) -> str:
    encoding = "ascii" if content.isascii() else detect(content, source)
    return content.decode(encoding).removeprefix("\ufeff")
