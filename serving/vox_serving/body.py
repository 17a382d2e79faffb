"""Reading a JSON body. FastAPI's own way has no size limit, insists on a Content-Type, and answers 422."""

import asyncio
import json
from typing import Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ValidationError

from vox_tts.errors import BusyError, InvalidRequestError, TooLargeError

MAX_BODY_BYTES = 40 * 2**20  # the largest clip in base64, and text
_MAX_HELD_BYTES = 10 * MAX_BODY_BYTES
_SMALL_BODY_BYTES = 2**18  # always read, so that slow uploads can't shut out plain requests
_MAX_SEPARATORS = 250_000  # the parser holds the GIL, and 40 MB of tiny values would take it seconds

Body = TypeVar("Body", bound=BaseModel)


def documented_as(model: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its body with a `BodyReader`."""
    schema = {"$ref": f"#/components/schemas/{model.__name__}"}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


class BodyReader:
    def __init__(self) -> None:
        self._held = 0  # bytes of the bodies being read, which the engine's queue knows nothing of

    async def read(self, request: Request, model: type[Body]) -> Body:
        """As JSON whatever the Content-Type says, since a bare `curl -d` calls it a form."""
        _check_size(int(request.headers.get("content-length", 0)))
        raw = bytearray()
        try:
            async for chunk in request.stream():
                raw += chunk
                self._held += len(chunk)
                _check_size(len(raw))
                if self._held > _MAX_HELD_BYTES and len(raw) > _SMALL_BODY_BYTES:
                    raise BusyError
            return await asyncio.to_thread(_parse, raw, model)
        finally:
            self._held -= len(raw)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"The body is larger than the limit of {MAX_BODY_BYTES // 2**20} MB.")


def _parse(raw: bytearray, model: type[Body]) -> Body:
    if sum(map(raw.count, b",[{")) > _MAX_SEPARATORS:
        raise TooLargeError(f"The body has more than {_MAX_SEPARATORS:,} commas and brackets.")
    try:
        document = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise InvalidRequestError(f"The body is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise InvalidRequestError("The body must be a JSON object.")
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"])) or None
        problem = " is required" if first["type"] == "missing" else f": {first['msg']}"
        raise InvalidRequestError(f"{param or 'The body'}{problem}.", param) from error
