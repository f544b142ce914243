"""Run as a script in a new network namespace: serves a model there, and reports on its traffic.

The namespace gets an ordinary-looking interface with a default route. Its cable ends in the same
namespace, so nothing can leave, and every packet that tries is seen.
"""

import json
import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import grpc
import psutil

from tests.support.chat import WEATHER, user
from tests.support.stack import serving

ADDRESS, GATEWAY = "192.0.2.2", "192.0.2.1"
NETWORK = [
    "link set lo up",
    "link add inside type veth peer name outside",
    f"address add {ADDRESS}/24 dev inside",
    "link set inside up",
    "link set outside up",
    f"neighbour add {GATEWAY} lladdr 02:00:00:00:00:01 dev inside",
    f"route add default via {GATEWAY}",
]
IPV4 = 0x0800


def destinations(capture):
    seen = set()
    with suppress(BlockingIOError):
        while packet := capture.recv(2048):
            port_at = (packet[0] & 0xF) * 4 + 2
            port = int.from_bytes(packet[port_at : port_at + 2])
            seen.add(f"{socket.inet_ntoa(packet[16:20])}:{port}")
    return sorted(seen)


def answer_to_a_stranger(port):
    """What a Serve replica's gRPC port says to a call that has no token."""
    with grpc.insecure_channel(f"{ADDRESS}:{port}") as channel:
        try:
            channel.unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=10)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def observe(model, folder):
    for command in NETWORK:
        subprocess.run(["ip", *command.split()], check=True)
    capture = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(IPV4))
    capture.bind(("outside", IPV4))
    capture.setblocking(False)
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"is the capture working?", (GATEWAY, 9))
    os.environ.pop("HF_HUB_OFFLINE", None)

    with serving(model, folder, "--jump", "off", "--on-truncation", "close") as stack:
        body = {"messages": user("Weather?"), "tools": [WEATHER], "tool_choice": "required"}
        replies = [stack.buffered(**body, max_tokens=budget) for budget in (1, 3, 16)]
        prompts = sum(reply["usage"]["prompt_tokens"] for reply in replies)
        stack.has_grown("vllm:prompt_tokens_total", prompts)
        stack.soon(lambda: stack.total("vllm:kv_cache_usage_perc") == 0)
        exposed = {
            listener.laddr.port
            for listener in psutil.net_connections("inet")
            if not listener.raddr
            and not listener.laddr.ip.removeprefix("::ffff:").startswith(("127.", "::1"))
        }
        report = {
            "replies": replies,
            "exposed": {port: answer_to_a_stranger(port) for port in exposed},
            "metrics": stack.http.get("/metrics").text,
            "exit_status": stack.stop(),
            "left_behind": [process.name() for process in stack.processes()],
            "log": stack.log.read_text(),
        }
    return report | {"destinations": destinations(capture)}


if __name__ == "__main__":
    folder = Path(sys.argv[2])
    (folder / "report.json").write_text(json.dumps(observe(sys.argv[1], folder)))
