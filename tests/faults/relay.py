"""A TCP relay on loopback, from the first port to the second. Each line of input sets its state.

open: passes everything. deaf: passes requests, and swallows replies. cut: swallows both.
A connection that has lost bytes stays silent for good, as behind a firewall that forgot it.
"""

import asyncio
import sys
from contextlib import suppress

OWN_PORT, BROKER_PORT = map(int, sys.argv[1:])
state = "open"


async def copy(reader, writer, passing_states):
    has_lost = False
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            has_lost |= state not in passing_states
            if not has_lost:
                writer.write(data)
                await writer.drain()
    writer.close()


async def serve(from_client, to_client):
    with suppress(OSError):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", BROKER_PORT)
        await asyncio.gather(
            copy(from_client, to_broker, {"open", "deaf"}), copy(from_broker, to_client, {"open"})
        )
    to_client.close()


async def main():
    global state
    await asyncio.start_server(serve, "127.0.0.1", OWN_PORT)
    print("listening", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        state = line.strip()
        print("now", state, flush=True)


asyncio.run(main())
