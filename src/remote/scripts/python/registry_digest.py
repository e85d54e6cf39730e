"""Prints the digest that an image's name has in its registry today. Standard input has the login, as JSON.

Docker pulls nothing for this, and does not keep the login.
"""
import base64, sys

from docker_api import get, run


def main(image):
    login = base64.urlsafe_b64encode(sys.stdin.buffer.read()).decode()
    print(get("distribution/%s/json" % image, headers={"X-Registry-Auth": login}, timeout=5)["Descriptor"]["digest"])


run(main)
