"""Running a command in a network namespace that has loopback and no route out. Linux only."""

import fcntl
import os
import socket
import struct
import sys

#: From linux/sockios.h and linux/if.h. Asking the kernel directly spares a dependency on iproute2.
_SIOCSIFFLAGS, _IFF_UP, _IFREQ = 0x8914, 0x1, "16sH22x"


def wrapped(command):
    """`command` in a new namespace. Where none can be made, `unshare` says why and fails without running it."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", *as_root, sys.executable, __file__, *command]


def require():
    """Exit unless loopback is the only interface that this process can see."""
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        sys.exit(
            f"this runner must see no network interface but loopback, and sees {', '.join(others)}.\n"
            "Start it with the command from benchmarks.peers.command, which gives it a namespace of its own."
        )


def main(command):
    require()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack(_IFREQ, b"lo", _IFF_UP))
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
