"""Replays a GPU trace at its own pace, in turns: `replay_loop.py FILE`.

It speaks as launch_loop.c does, but sleeps between launches, so it answers with its CPU time.
"""

import sys
import time
from pathlib import Path

from replay import Player, read_launches


def main():
    launches = read_launches(Path(sys.argv[1]))
    kernels = sum(launch.works[0].kind == "kernel" for launch in launches)
    player = Player(launches)
    for line in sys.stdin:
        end, start_ns, passes = time.monotonic() + float(line.split()[0]), time.thread_time_ns(), 0
        while time.monotonic() < end:
            player.play(slowdown=1)
            passes += 1
        print(passes * kernels, time.thread_time_ns() - start_ns, 0, flush=True)


if __name__ == "__main__":
    main()
