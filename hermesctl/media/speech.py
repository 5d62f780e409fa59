"""What goes to the synthesiser and comes back. Apart, so that it imports nothing else of ours."""

import msgspec


class Order(msgspec.Struct):
    backend: str
    text: str
    voice: str
    url: str
    proxy: str | None


class Speech(msgspec.Struct):
    backend: str
    opus: bytes
    seconds: float
    waveform: bytes
    note: str = ""  # why it is not in the voice asked for
