"""Reading a request's body as JSON, exactly, or saying why it is not."""

from typing import Any

from agentflow.interfaces.problems import Problem
from audit import codec


def read_json(body: bytes) -> Any:
    try:
        return codec.parse_json(body)
    except UnicodeDecodeError as error:
        cause = f"Byte {error.start + 1} is not {error.encoding.upper()}. Send it as UTF-8, uncompressed."
    except ValueError as error:
        # Past the semicolon, Python advises on its own settings.
        cause = str(error).partition("; use sys.")[0]
    raise Problem(400, f"The body cannot be read as JSON: {cause}")
