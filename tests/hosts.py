"""Faults on a Ray cluster of three hosts, during evaluation and during training. It needs Linux and root.

    python tests/hosts.py [FAULT...]

A host is a network namespace on a bridge, with no route out, and a folder and a kernel cache of its own.
The commands run on the first, with two workers, so one host is spare.
"""

import collections
import contextlib
import json
import os
import re
import secrets
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from abreast.cluster import QUIET
from abreast.policy import checkpoints

NAME = f"abreast{os.getpid()}"
HOSTS = range(3)
ADDRESS = "10.77.0.1:6379"
CLUSTER = ["--workers", "2", "--address", ADDRESS, "--deadline", "30"]
EPISODES, ITERATIONS = 1500, 600
ALL_PROTOCOLS, SOL_PACKET, PACKET_VNET_HDR = 3, 263, 15
BIN = Path(sys.executable).parent
TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
# Even when it is told its address, the command `ray` looks for a route to a public name server.
RAY = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda _: {!r}
main()"""


def sh(words):
    return subprocess.run(words.split(), check=True, capture_output=True, text=True).stdout


class Network:
    def __init__(self, root):
        self.root = root
        sh(f"ip netns add {NAME}")
        sh(f"ip -n {NAME} link add name switch up type bridge")
        for host in HOSTS:
            sh(f"ip netns add {NAME}-{host}")
            peer = f"peer name eth0 netns {NAME}-{host}"
            sh(f"ip -n {NAME} link add name port{host} up master switch type veth {peer}")
            sh(f"ip -n {NAME}-{host} address add 10.77.0.{host + 1}/24 dev eth0")
            for device in ("lo", "eth0"):
                sh(f"ip -n {NAME}-{host} link set {device} up")
            (folder := root / str(host)).mkdir()
            (folder / "ray_bootstrap_config.yaml").write_text("{}")
            (folder / "resolv.conf").touch()

    def run(self, host, *command, **options):
        """Each host has its own folder at the same path, and so cannot see the others'."""
        root = self.root
        script = f"mount --bind {root}/{host} {root} && cd {root}"
        script += ' && mount --bind resolv.conf /etc/resolv.conf && exec "$@"'
        own = dict.fromkeys(["HOME", "RAY_TMPDIR", "ABREAST_CACHE", "TMPDIR"], str(root))
        inside = ["ip", "netns", "exec", f"{NAME}-{host}", "sh", "-c", script, "sh", *map(str, command)]
        return subprocess.Popen(inside, env=os.environ | QUIET | TOKEN | own, **options)

    def start_ray(self, host):
        role = ["--address", ADDRESS] if host else ["--head", "--include-dashboard=false"]
        room = ["--num-cpus=1", "--num-gpus=0", '--resources={"TPU": 0}', "--object-store-memory=100000000"]
        address = f"10.77.0.{host + 1}"
        command = (
            sys.executable,
            "-c",
            RAY.format(address),
            "start",
            *role,
            *room,
            f"--node-ip-address={address}",
        )
        assert self.run(host, *command, stdout=subprocess.DEVNULL).wait() == 0

    def processes(self, host):
        """All of which this script has started, since it made the namespace."""
        found = []
        for pid in sh(f"ip netns pids {NAME}-{host}").split():
            with contextlib.suppress(psutil.Error):
                found.append((int(pid), " ".join(psutil.Process(int(pid)).cmdline())))
        return found

    def a_worker(self):
        """Its host, which is not the first, and its process."""
        return next(
            (host, pid) for host in HOSTS[1:] for pid, name in self.processes(host) if "ray::_Actor" in name
        )

    def kill(self, host):
        for pid, _ in self.processes(host):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    @contextlib.contextmanager
    def delayed(self, seconds):
        """Each way, between any two hosts. `relay` stands in for the bridge, as a kernel may lack netem."""
        with subprocess.Popen(
            ["ip", "netns", "exec", NAME, sys.executable, __file__, "relay", str(seconds)]
        ) as own:
            for host in HOSTS:
                sh(f"ip -n {NAME} link set port{host} nomaster")
            try:
                yield
            finally:
                own.kill()
                for host in HOSTS:
                    sh(f"ip -n {NAME} link set port{host} master switch")

    def traffic(self):
        """The bytes that the first host has sent and received."""
        [link] = json.loads(sh(f"ip -n {NAME} -j -s link show port0"))
        return sum(link["stats64"][way]["bytes"] for way in ("rx", "tx"))

    def close(self):
        for host in HOSTS:
            self.kill(host)
            sh(f"ip netns delete {NAME}-{host}")
        sh(f"ip netns delete {NAME}")


@contextlib.contextmanager
def nothing(_):
    yield


def latency(network):
    return network.delayed(0.01)


def relay(seconds):
    """Hands each frame on to the other ports, later. The header that goes with it keeps its offloads."""
    ports = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ALL_PROTOCOLS)) for _ in HOSTS]
    for host, port in enumerate(ports):
        port.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        port.bind((f"port{host}", ALL_PROTOCOLS))
    under_way = collections.deque()
    while True:
        for port in select.select(
            ports, [], [], max(0, under_way[0][0] - time.monotonic()) if under_way else None
        )[0]:
            frame, (_, _, kind, *_) = port.recvfrom(2**17)
            if kind != socket.PACKET_OUTGOING:
                under_way.append((time.monotonic() + seconds, port, frame))
        while under_way and under_way[0][0] <= time.monotonic():
            _, source, frame = under_way.popleft()
            for port in set(ports) - {source}:
                port.send(frame)


@contextlib.contextmanager
def cut(network):
    host, _ = network.a_worker()
    sh(f"ip -n {NAME} link set port{host} down")
    yield
    network.kill(host)
    sh(f"ip -n {NAME} link set port{host} up")
    network.start_ray(host)


@contextlib.contextmanager
def freeze(network):
    os.kill(pid := network.a_worker()[1], signal.SIGSTOP)
    yield
    time.sleep(10)  # Ray first asks it to end.
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie", "it was left behind"


@contextlib.contextmanager
def kill(network):
    network.kill(host := network.a_worker()[0])
    yield
    network.start_ray(host)


def trial(network, fault, words, has_begun):
    """Gives what the command printed."""
    began, bytes_before = time.monotonic(), network.traffic()
    with tempfile.TemporaryFile("w+") as log:
        driver = network.run(0, BIN / "abreast", *words, *CLUSTER, stdout=log, stderr=log)
        while not has_begun() and driver.poll() is None:
            time.sleep(0.1)
        struck = time.monotonic()
        with fault(network) if driver.poll() is None else nothing(network):
            status = driver.wait(400)
            ended, traffic = time.monotonic(), network.traffic() - bytes_before
        log.seek(0)
        said = log.read()
    assert status == 0, said
    losses = re.findall(r"worker was lost \((.{,70})", said)
    print(
        f"{words[0]}, {fault.__name__}: {ended - began:.0f} s, {ended - struck:.1f} s of it after the fault;",
        end=" ",
    )
    print(f"{traffic / 1e6:.1f} MB at the first host; losses: {losses}", flush=True)
    assert bool(losses) == (fault in (cut, freeze, kill)), said
    return said


def evaluate(network, fault):
    out = network.root / "0" / f"{fault.__name__}.jsonl"
    words = ["episodes", "episodes.jsonl", "--slots", "16", "--out", out.name]
    trial(network, fault, words, lambda: out.exists() and out.read_bytes().count(b"\n") > EPISODES // 5)
    results = [json.loads(line) for line in out.read_text().splitlines()]
    assert sorted(result["id"] for result in results) == list(range(EPISODES))
    assert all(result["end"] == "success" for result in results)


def train(network, fault):
    out = network.root / "0" / fault.__name__
    iterations = ITERATIONS // (6 if fault is latency else 1)

    def has_begun():
        policy = out / "policy.safetensors"
        return policy.exists() and int(checkpoints.metadata(policy)["steps_each"]) > 0

    said = trial(
        network, fault, ["train", "cartpole", "--iterations", iterations, "--out", out.name], has_begun
    )
    assert (out / "checkpoints" / f"{iterations}.safetensors").exists() and "succeeds in 100%" in said, said
    assert "back to iteration 0" not in said, said


def main(names):
    faults = [own for own in (nothing, latency, cut, freeze, kill) if own.__name__ in names or not names]
    with tempfile.TemporaryDirectory(dir="/tmp") as root, contextlib.closing(Network(Path(root))) as network:
        robots = {"bot": {"type": "rover", "sensors": ["pose", "lidar"]}}
        episodes = (
            {"id": i, "robots": robots, "goal": {"pos": [1.5, i / EPISODES]}} for i in range(EPISODES)
        )
        (network.root / "0" / "episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
        for host in HOSTS:
            network.start_ray(host)
        for fault in faults:
            evaluate(network, fault)
            train(network, fault)


if __name__ == "__main__":
    relay(float(sys.argv[2])) if sys.argv[1:2] == ["relay"] else main(sys.argv[1:])
