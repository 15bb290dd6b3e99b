"""Network namespaces on one private bridge, which stand in for hosts. Linux only."""

import ctypes
import os
import subprocess
import sys

_INSIDE = "EVERGRAPH_IN_PRIVATE_NETWORK"
_CLONE_NEWNET = 0x40000000


def _ip(command, holder=None):
    enter = ["nsenter", "--net", "--target", str(holder.pid)] if holder else []
    subprocess.run([*enter, "ip", *command.split()], check=True)


def restart_in_private_network():
    """The machine's own network is then out of reach, and no privilege is needed."""
    if _INSIDE not in os.environ:
        unshare = ["unshare", "--map-root-user", "--net"]
        if subprocess.run([*unshare, "true"]).returncode:
            sys.exit("This machine does not allow network namespaces. Use --loopback.")
        os.execvpe("unshare", [*unshare, sys.executable, *sys.argv], os.environ | {_INSIDE: "1"})
    _ip("link add name bridge0 type bridge")
    _ip("link set bridge0 up")


class Host:
    """A namespace, which lasts as long as this process, and its cable to the bridge."""

    def __init__(self, number):
        self.address, self._cable = f"10.77.0.{number}", f"cable{number}"
        self._holder = subprocess.Popen(
            ["unshare", "--net", "cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self._holder.stdin.write(b"\n")
        self._holder.stdout.readline()  # Its echo shows that the namespace is there.
        self.namespace = f"/proc/{self._holder.pid}/ns/net"
        _ip(f"link add name {self._cable} type veth peer name eth0 netns {self._holder.pid}")
        _ip(f"link set {self._cable} up")
        self.plug_in()
        for command in (
            f"addr add {self.address}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
        ):
            _ip(command, self._holder)

    def plug_in(self):
        _ip(f"link set {self._cable} master bridge0")

    def cut_off(self):
        """Packets vanish, and neither end sees its interface go down."""
        _ip(f"link set {self._cable} nomaster")


def enter(namespace):
    """Moves this thread, and those that it starts later."""
    with open(namespace) as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")
