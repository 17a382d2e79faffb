"""Reading a request's body. FastAPI's own way has no size limit, insists on a Content-Type, and answers 422."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError
from starlette.formparsers import MultiPartException, MultiPartParser

from vox_tts.errors import BusyError, InvalidRequestError, TooLargeError
from vox_tts.utils.offloading import offload

MAX_BODY_BYTES = 40 * 2**20  # the largest clip in base64, and text
BRIEF_BODY_BYTES = 2**13  # parsed without a thread
MAX_HELD_BYTES = 10 * MAX_BODY_BYTES  # of all the bodies being read
_SMALL_BODY_BYTES = 2**18  # always read, so that slow uploads can't shut out plain requests
_MAX_SEPARATORS = 250_000  # the parser holds the GIL, and 40 MB of tiny values would take it seconds
_MAX_FORM_PARTS = 50

Body = TypeVar("Body", bound=BaseModel)


def documented_as(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
    """Return the `openapi_extra` of a route that reads its body with a `BodyReader`."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


class BodyReader:
    """Reads bodies into models, within a limit on each body and another on all of them together."""

    def __init__(self) -> None:
        self.held_bytes = 0  # of the bodies being read, which the engine's queue knows nothing of

    async def read(self, request: Request, model: type[Body]) -> Body:
        """Read the body as JSON, whatever the Content-Type says, since a bare `curl -d` calls it a form."""
        with self._metered(request) as chunks:
            parts = [chunk async for chunk in chunks]
            is_brief = sum(map(len, parts)) <= BRIEF_BODY_BYTES
            return await offload(lambda: validate(parse_json(parts), model), unless=is_brief)

    @asynccontextmanager
    async def form(self, request: Request, model: type[Body]) -> AsyncIterator[Body]:
        """Read the body as a multipart form, or else as JSON. Its files count as held until the block ends."""
        content_type = request.headers.get("content-type", "").lower()
        if not content_type.startswith("multipart/form-data"):
            yield await self.read(request, model)
            return
        with self._metered(request) as chunks:
            parser = MultiPartParser(request.headers, chunks, max_files=_MAX_FORM_PARTS, max_fields=_MAX_FORM_PARTS)
            parser.spool_max_size = MAX_BODY_BYTES  # a file is wanted in memory, and so needs no temporary folder
            fields = await _parse_form(parser)
            yield validate(fields, model)

    @contextmanager
    def _metered(self, request: Request) -> Iterator[AsyncGenerator[bytes, None]]:
        """Yield the body's chunks, which count as held from when they arrive until the block ends."""
        size = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            async for chunk in request.stream():
                size += len(chunk)
                self.held_bytes += len(chunk)
                _check_size(size)
                if self.held_bytes > MAX_HELD_BYTES and size > _SMALL_BODY_BYTES:
                    raise BusyError
                yield chunk

        _check_size(int(request.headers.get("content-length", 0)))
        try:
            yield chunks()
        finally:
            self.held_bytes -= size


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"The body is larger than the limit of {MAX_BODY_BYTES // 2**20} MB.")


def parse_json(chunks: list[bytes], noun: str = "body") -> dict[str, Any]:
    """Parse a JSON object, which errors call `noun`. It empties `chunks`, so that the bytes are not held twice."""
    raw = b"".join(chunks)
    chunks.clear()
    separators = raw.count(b",") + raw.count(b"[") + raw.count(b"{")
    if separators > _MAX_SEPARATORS:
        raise TooLargeError(f"The {noun} has more than {_MAX_SEPARATORS:,} commas and brackets.")
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The {noun} is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise InvalidRequestError(f"The {noun} must be a JSON object.")
    return document


async def _parse_form(parser: MultiPartParser) -> dict[str, object]:
    """Return a form's fields: text, a file's bytes, or a list where the name ends in `[]`."""
    try:
        form = await parser.parse()
    except InvalidRequestError:  # a body that is too large; it is a ValueError too
        raise
    except (MultiPartException, ValueError) as error:
        raise InvalidRequestError(f"The body is not a valid multipart form: {error}") from error
    fields: dict[str, object] = {}
    try:
        for name, value in form.items():
            if value == "":  # a form's way of sending nothing
                continue
            if name.endswith("[]"):
                fields[name] = form.getlist(name)
            elif isinstance(value, str):
                fields[name] = value
            else:
                fields[name] = await value.read()
    finally:
        await form.close()
    return fields


def validate(document: dict[str, object], model: type[Body]) -> Body:
    """Return the document as a model, or raise an `InvalidRequestError` that names its first bad field."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"])) or None
        subject = param or "The body"
        if first["type"] == "missing":
            raise InvalidRequestError(f"{subject} is required.", param) from error
        problem = first["msg"].removeprefix("Value error, ")
        raise InvalidRequestError(f"{subject}: {problem}.", param) from error
