"""Looks for a marker in the IPv4 packets that arrive, whichever server or container they are for. It keeps none of them."""
import contextlib, socket, sys, time

ETH_P_IP = 0x0800


def is_seen(marker, seconds):
    ends_at = time.monotonic() + seconds
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP)) as packets:
        packets.settimeout(0.1)
        while time.monotonic() < ends_at:
            with contextlib.suppress(socket.timeout):
                if marker in packets.recv(4096):
                    return True
    return False


print("seen", "yes" if is_seen(sys.argv[1].encode(), int(sys.argv[2]) / 1000) else "no")
