"""A network switch that holds every frame for a while: python -m benchmarks.delay MS TAP...

Not every kernel has netem, but any that has namespaces has TAP devices.
"""

import fcntl
import os
import select
import struct
import sys
import time
from collections import deque
from contextlib import suppress

_TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x0002 | 0x1000


def open_tap(name: str) -> int:
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH", name.encode(), _TAP_WITHOUT_HEADER))
    return tap


def main() -> None:
    delay, taps = float(sys.argv[1]) / 1000, list(map(open_tap, sys.argv[2:]))
    print("ready", flush=True)
    tap_of: dict[bytes, int] = {}
    held: deque[tuple[float, int, bytes]] = deque()
    while True:
        wait = max(held[0][0] - time.monotonic(), 0) if held else None
        for tap in select.select(taps, [], [], wait)[0]:
            frame = os.read(tap, 1 << 17)
            tap_of[frame[6:12]] = tap
            held.append((time.monotonic() + delay, tap, frame))
        while held and held[0][0] <= time.monotonic():
            _, source, frame = held.popleft()
            for tap in [tap_of[frame[:6]]] if frame[:6] in tap_of else set(taps) - {source}:
                with suppress(OSError):  # its link is not up yet
                    os.write(tap, frame)


if __name__ == "__main__":
    main()
