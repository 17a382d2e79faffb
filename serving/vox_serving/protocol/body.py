"""Reading a body. FastAPI's own way has no size limit, insists on a Content-Type, and answers 422."""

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
_MAX_HELD_BYTES = 10 * MAX_BODY_BYTES
_SMALL_BODY_BYTES = 2**18  # always read, so that slow uploads can't shut out plain requests
_MAX_SEPARATORS = 250_000  # the parser holds the GIL, and 40 MB of tiny values would take it seconds
_MAX_FORM_PARTS = 50

Body = TypeVar("Body", bound=BaseModel)


def documented_as(model: type[BaseModel], media_type: str = "application/json") -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its body with a `BodyReader`."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


class BodyReader:
    def __init__(self) -> None:
        self._held = 0  # bytes of the bodies being read, which the engine's queue knows nothing of

    async def read(self, request: Request, model: type[Body]) -> Body:
        """As JSON whatever the Content-Type says, since a bare `curl -d` calls it a form."""
        with self._metered(request) as chunks:
            parts = [chunk async for chunk in chunks]
            is_brief = sum(map(len, parts)) <= BRIEF_BODY_BYTES
            return await offload(lambda: validate(parse_json(parts), model), unless=is_brief)

    @asynccontextmanager
    async def form(self, request: Request, model: type[Body]) -> AsyncIterator[Body]:
        """A multipart form, or else JSON. Its files count as held until the block ends."""
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            yield await self.read(request, model)
            return
        with self._metered(request) as chunks:
            parser = MultiPartParser(request.headers, chunks, max_files=_MAX_FORM_PARTS, max_fields=_MAX_FORM_PARTS)
            parser.spool_max_size = MAX_BODY_BYTES  # a file is wanted in memory, and so needs no temporary folder
            yield validate(await _parse_form(parser), model)

    @contextmanager
    def _metered(self, request: Request) -> Iterator[AsyncGenerator[bytes, None]]:
        size = 0

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            async for chunk in request.stream():
                size += len(chunk)
                self._held += len(chunk)
                _check_size(size)
                if self._held > _MAX_HELD_BYTES and size > _SMALL_BODY_BYTES:
                    raise BusyError
                yield chunk

        _check_size(int(request.headers.get("content-length", 0)))
        try:
            yield chunks()
        finally:
            self._held -= size


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"The body is larger than the limit of {MAX_BODY_BYTES // 2**20} MB.")


def parse_json(chunks: list[bytes], noun: str = "body") -> dict[str, Any]:
    raw = b"".join(chunks)
    chunks.clear()
    if sum(map(raw.count, b",[{")) > _MAX_SEPARATORS:
        raise TooLargeError(f"The {noun} has more than {_MAX_SEPARATORS:,} commas and brackets.")
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The {noun} is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise InvalidRequestError(f"The {noun} must be a JSON object.")
    return document


async def _parse_form(parser: MultiPartParser) -> dict[str, object]:
    try:
        form = await parser.parse()
    except InvalidRequestError:
        raise
    except (MultiPartException, ValueError) as error:
        raise InvalidRequestError(f"The body is not a valid multipart form: {error}") from error
    try:
        fields = {name: value if isinstance(value, str) else await value.read() for name, value in form.items()}
    finally:
        await form.close()
    lists = {name: form.getlist(name) for name in form if name.endswith("[]")}
    # Empty is a form's way of sending nothing.
    return {name: lists.get(name, value) for name, value in fields.items() if value != ""}


def validate(document: dict[str, object], model: type[Body]) -> Body:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"])) or None
        problem = " is required" if first["type"] == "missing" else f": {first['msg'].removeprefix('Value error, ')}"
        raise InvalidRequestError(f"{param or 'The body'}{problem}.", param) from error
