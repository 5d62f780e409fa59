"""The child process that turns text into a voice message, through edge-tts or Piper."""

import asyncio
import gc
import io
import sys
from pathlib import Path

import msgspec
import numpy as np

from hermesctl.media import audio
from hermesctl.media.speech import Order, Speech

_EDGE_RATE = 24_000


async def _edge(order: Order) -> tuple[audio.Samples, int]:
    from edge_tts import communicate

    if order.url:  # the library has no option for this, and appends `&…`
        vars(communicate)["WSS_URL"] = order.url + "?" * ("?" not in order.url)
    stream = communicate.Communicate(order.text, order.voice, proxy=order.proxy, receive_timeout=20)
    mp3 = b"".join([chunk["data"] async for chunk in stream.stream() if chunk["type"] == "audio"])
    return audio.decode(io.BytesIO(mp3), _EDGE_RATE, 30), _EDGE_RATE


def _piper(order: Order) -> tuple[audio.Samples, int]:
    from piper import PiperVoice

    voice = PiperVoice.load(_piper_file(order.voice))
    sentences = [chunk.audio_float_array for chunk in voice.synthesize(order.text)]
    return np.concatenate(sentences).astype(np.float32), voice.config.sample_rate


def _piper_file(voice: str) -> Path:
    if voice.endswith(".onnx"):
        return Path(voice).expanduser()
    from huggingface_hub import hf_hub_download

    locale, name, quality = voice.split("-")
    path = f"{locale.partition('_')[0]}/{locale}/{name}/{quality}/{voice}.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{path}.json")
    return Path(hf_hub_download("rhasspy/piper-voices", path))


def main() -> None:
    order = msgspec.json.decode(sys.stdin.read(), type=Order)
    try:
        samples, rate = asyncio.run(_edge(order)) if order.backend == "edge" else _piper(order)
    except Exception as error:  # each library has its own, and the parent needs only the words
        sys.exit(f"{getattr(error, 'message', '') or error}".partition("\n")[0] or repr(error))
    opus, waveform = audio.to_opus(samples, rate), audio.waveform(samples, rate)
    speech = Speech(order.backend, opus, round(len(samples) / rate, 2), waveform)
    sys.stdout.buffer.write(msgspec.json.encode(speech))


if __name__ == "__main__":
    main()
    gc.freeze()  # or the exit would search all that was imported for garbage
