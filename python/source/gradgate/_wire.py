"""Messages to and from the engine, encoded as the schema that it sends describes them.

conformance/workers/schema.hpp writes the schema. A record is read as a namespace and written from a
dict, and an enumerator is its name.
"""

import json
import os
import struct
from types import SimpleNamespace
from typing import Any

REAL_TYPES = ("float64", "float32", "float16", "bfloat16")

LENGTH = struct.Struct("=Q")


class Reader:
    def __init__(self, message: bytearray, schema: dict[str, Any]) -> None:
        self._message = memoryview(message)
        self._schema = schema
        self._place = 0

    def read(self, name: str) -> Any:
        return self.decode(self._schema[name])

    def decode(self, type_: Any) -> Any:
        if isinstance(type_, str):
            if len(type_) == 1:
                return struct.unpack(type_, self._take(struct.calcsize(type_)))[0]
            block = self._take(self.decode("Q"))
            return block if type_ == "bytes" else str(block, errors="replace")
        kind, contents = type_
        if kind == "record":
            return SimpleNamespace(**{name: self.decode(one) for name, one in contents.items()})
        if kind == "optional":
            return self.decode(contents) if self.decode("?") else None
        if kind == "enum":
            number = self.decode("B")
            return next(name for name in contents if contents[name] == number)
        count = self.decode("Q")
        if kind == "variant":
            return self.decode(contents[count])
        if kind == "map":
            return {self.decode("text"): self.decode(contents) for _ in range(count)}
        if contents not in ("q", "d"):
            return [self.decode(contents) for _ in range(count)]
        numbers = self._take(8 * count).cast(contents)
        return numbers if contents == "d" else tuple(numbers)

    def _take(self, size: int) -> memoryview:
        self._place += size
        return self._message[self._place - size : self._place]


def encode(type_: Any, value: Any, name: str) -> bytes:
    """A list of doubles may be given as its bytes. The name is for errors."""
    if type_ == "text":
        try:
            block: bytes = value.encode(errors="surrogateescape")  # A file's name keeps its bytes.
        except UnicodeEncodeError:
            block = value.encode(errors="replace")
        return LENGTH.pack(len(block)) + block
    if type_ == "bytes":
        return LENGTH.pack(len(value)) + bytes(value)
    if isinstance(type_, str):
        try:
            return struct.pack("=" + type_, value)
        except struct.error as error:
            raise ValueError(f"{name} cannot be {value!r}: {error}") from None
    kind, contents = type_
    if kind == "record":
        return b"".join(encode(one, value[field], field) for field, one in contents.items())
    if kind == "optional":
        return b"\0" if value is None else b"\1" + encode(contents, value, name)
    if kind == "enum":
        return bytes([contents[value]])
    if isinstance(value, bytes):
        return LENGTH.pack(len(value) // 8) + value
    return b"".join([LENGTH.pack(len(value)), *(encode(contents, one, name) for one in value)])


class Channel:
    def __init__(self, reading: int, writing: int, schema: str | None = None) -> None:
        """Borrows the descriptors. A schema that is not given is the first message."""
        self._reading = reading
        self._writing = writing
        self._schema: dict[str, Any] = {}
        self._schema = json.loads(schema or self.receive().decode("text"))

    def send(self, name: str, value: Any) -> None:
        message = encode(self._schema[name], value, name)
        rest = memoryview(LENGTH.pack(len(message)) + message)
        while rest:
            rest = rest[os.write(self._writing, rest) :]

    def receive(self) -> Reader:
        """Raises EOFError once the other side is gone."""
        return Reader(self._take(*LENGTH.unpack(self._take(LENGTH.size))), self._schema)

    def _take(self, size: int) -> bytearray:
        content = bytearray(size)
        rest = memoryview(content)
        while rest:
            try:
                count = os.readv(self._reading, [rest])
            except ConnectionResetError:
                count = 0
            if count == 0:
                raise EOFError
            rest = rest[count:]
        return content
