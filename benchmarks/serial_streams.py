"""What a serial source costs: `python -m benchmarks.serial_streams`.

A child process writes a stream into a pseudo-terminal in real time, a packet each millisecond
as USB does. This process reads it through the supervisor and reports its own CPU time.
"""

import io
import multiprocessing
import os
import threading
import time
import tty
from collections.abc import Callable

import numpy as np

from gearwarden.firmware_bridge.config import SerialBinary, SerialText, SourceConfig
from gearwarden.firmware_bridge.factory import make_source
from gearwarden.firmware_bridge.frames import (
    FrameDecoder,
    FrameEncoder,
    StreamDescription,
    WireChannel,
)
from gearwarden.firmware_bridge.lines import LineDecoder
from gearwarden.firmware_bridge.source import Block, StreamInfo
from gearwarden.firmware_bridge.supervisor import Supervisor

NAMES, UNITS = ("a", "b", "c", "d"), ("g",) * 4
SECONDS = 20
PACKETS_A_SECOND = 1000


def main() -> None:
    signal = np.random.default_rng(0).normal(size=(48_000, len(NAMES)))
    encoder = FrameEncoder(
        StreamDescription(48_000, tuple(WireChannel(n, "g", 1e-3) for n in NAMES))
    )
    frames = [encoder.encode(signal) for _ in range(SECONDS)]
    text = "".join(f"{a:.4f},{b:.4f},{c:.4f},{d:.4f}\n" for a, b, c, d in signal[:12_800]).encode()

    lines, decoder = LineDecoder(StreamInfo(12_800, NAMES, UNITS)), FrameDecoder()
    print("Decoding one second of signal, in ms:")
    print(f"  frames, 4 x 48 kHz         {_best(lambda: decoder.feed(frames[0])):.2f}")
    print(f"  text, 12,800 lines         {_best(lambda: lines.feed(text)):.2f}")
    peer = _best(lambda: np.loadtxt(io.BytesIO(text), delimiter=","))
    print(f"  the same by numpy.loadtxt  {peer:.2f}")
    print("Reading and decoding in real time:")
    _stream("frames, 4 x 48 kHz", lambda port: SerialBinary(port=port), frames, 48_000)
    _stream(
        "text, 12,800 lines",
        lambda port: SerialText(port=port, measure_rate=False),
        [text] * SECONDS,
        12_800,
    )


def _best(work: Callable[[], object]) -> float:
    times = []
    for _ in range(20):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def _stream(
    title: str, config: Callable[[str], SourceConfig], seconds: list[bytes], rate: int
) -> None:
    master, slave = os.openpty()
    tty.setraw(slave)
    supervisor = Supervisor(make_source(config(os.ttyname(slave)), NAMES, UNITS, rate), window=1)
    start = time.monotonic() + 1
    writer = multiprocessing.get_context("fork").Process(
        target=_write, args=(master, seconds, start), daemon=True
    )
    writer.start()
    cpu = time.process_time()
    delays: list[float] = []
    for item in supervisor.run(threading.Event()):
        if isinstance(item, Block) and supervisor.counters.samples // rate > len(delays):
            delays.append(time.monotonic() - (start + len(delays) + 1))
            if len(delays) == SECONDS:
                break
    share = (time.process_time() - cpu) / SECONDS
    writer.join()
    os.close(master)
    os.close(slave)
    print(
        f"  {title}  {share:.2%} of a core; a window's last sample is handed on after "
        f"{1000 * np.median(delays):.0f} ms (at most {1000 * max(delays):.0f})"
    )


def _write(port: int, seconds: list[bytes], start: float) -> None:
    for second, data in enumerate(seconds):
        edges = np.linspace(0, len(data), PACKETS_A_SECOND + 1).astype(int).tolist()
        for packet in range(PACKETS_A_SECOND):
            due = start + second + (packet + 1) / PACKETS_A_SECOND
            time.sleep(max(0.0, due - time.monotonic()))
            os.write(port, data[edges[packet] : edges[packet + 1]])


if __name__ == "__main__":
    main()
