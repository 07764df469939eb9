"""The local model that turns text into a vector. It is an optional extra, and is loaded at its first use."""

import hashlib
import os
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

from audit.text import storable

if TYPE_CHECKING:
    from numpy import float32
    from numpy.typing import NDArray

    Vector = NDArray[float32]

DIMENSIONS = 384
_MODEL, _REVISION = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
_TOKENIZER, _WEIGHTS = "tokenizer.json", "onnx/model_quantized.onnx"
# Another model's vectors would compare with the stored ones without any error, and mean nothing.
_SHA256 = {
    _TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    _WEIGHTS: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}
_FOLDER = "AGENTFLOW_EMBEDDING_DIR"
_WINDOW = 254
_SECONDS_BETWEEN_TRIES = 60
_BLOCK = 128


class Unavailable(Exception):
    """The message ends a sentence: why, and what to do."""


class Model:
    def __init__(self) -> None:
        # Unless this is set before it loads, ONNX Runtime reports to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        try:
            import onnxruntime
            import tokenizers
        except ImportError:
            raise Unavailable("agentflow was installed here without its extra `embeddings`.") from None
        try:
            tokenizer = tokenizers.Tokenizer.from_file(_locate(_TOKENIZER))
            tokenizer.truncation = tokenizer.padding = None
            self._tokenizer = tokenizer.compile()
            options = onnxruntime.SessionOptions()
            # A worker's own threads are its parallelism.
            options.intra_op_num_threads = 1
            self._session = onnxruntime.InferenceSession(_locate(_WEIGHTS), options, ["CPUExecutionProvider"])
        except Unavailable:
            raise
        except Exception as error:  # The three libraries' errors share no narrower base.
            raise Unavailable(
                f"the model {_MODEL} could not be fetched or loaded ({type(error).__name__}). "
                f"Check the network, or set {_FOLDER}."
            ) from error

    def embed(self, text: str) -> "Vector":
        """The mean over all of its tokens, so that the end of a long text counts too."""
        import numpy

        first, *tokens, last = self._tokenizer.encode(storable(text)).ids
        total = numpy.zeros(DIMENSIONS, numpy.float32)
        for start in range(0, len(tokens) or 1, _WINDOW):
            ids = numpy.array([[first, *tokens[start : start + _WINDOW], last]], numpy.int64)
            given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
            total += self._session.run(None, given)[0][0].sum(axis=0)
        total /= numpy.linalg.norm(total)
        return total


def _locate(name: str) -> Path:
    if folder := os.environ.get(_FOLDER):
        if not (path := Path(folder).expanduser() / name).is_file():
            raise Unavailable(f"{_FOLDER} has no {name}. Copy it there from {_MODEL}.")
    else:
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(_MODEL, name, revision=_REVISION))
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != _SHA256[name]:
            raise Unavailable(f"{name} is not that of {_MODEL} at {_REVISION[:7]}. Replace it.")
    return path


class Loader:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._why_not, self._try_at = "", 0.0

    def load(self) -> Model:
        """A failure stands for a minute, so that each write does not wait for a network that is down."""
        with self._lock:
            if self._model is None and time.monotonic() >= self._try_at:
                try:
                    self._model = Model()
                except Unavailable as error:
                    self._why_not, self._try_at = str(error), time.monotonic() + _SECONDS_BETWEEN_TRIES
            if self._model is None:
                raise Unavailable(self._why_not)
            return self._model


loader = Loader()


def turn(vector: "Vector", key: bytes) -> "Vector":
    """A rotation that only the key gives. Distances stay, but the model can no longer say what a vector is about.

    Three rounds of a keyed shuffle, keyed signs and a Hadamard transform. It is part of the stored format.
    """
    import numpy

    hadamard = numpy.ones((1, 1), numpy.float32)
    while len(hadamard) < _BLOCK:
        hadamard = numpy.block([[hadamard, hadamard], [hadamard, -hadamard]])
    stream = hashlib.shake_256(key).digest(3 * DIMENSIONS * 8)
    for draws in numpy.frombuffer(stream, "<u8").reshape(3, DIMENSIONS):
        shuffled = numpy.where(draws & 1, vector, -vector)[numpy.argsort(draws, kind="stable")]
        vector = (shuffled.reshape(-1, _BLOCK) @ hadamard).ravel() / _BLOCK**0.5
    return vector
