"""From a text file's bytes to its text. An encoding is never guessed: a wrong guess would be read aloud."""

import json

from vox_tts.errors import InvalidRequestError


def decode_text(data: bytes, name: str, encoding: str | None = None) -> str:
    """UTF-8, or UTF-16 or -32 as a BOM shows, unless `encoding` names another. `name` is for the error."""
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise InvalidRequestError(f"{name} can't be read as {encoding}: {error}.") from error
    encoding = json.detect_encoding(data)  # by the BOM, or by the zero bytes of the first letters
    unknown = InvalidRequestError(
        f"{name} is not UTF-8, and its encoding can't be told. Save it as UTF-8, or name its encoding, as in "
        "--encoding gb18030 or --encoding cp1252."
    )
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        raise unknown from error
    # Without a BOM, zero bytes prove UTF-16 only in Latin text: 一 has one too, on the other side.
    is_unproven = encoding.endswith(("-le", "-be")) and 2 * sum(map(str.isascii, text)) < len(text)
    if is_unproven or "\0" in text:
        raise unknown
    return text
