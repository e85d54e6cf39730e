# shellcheck shell=sh

# Waits for the machine's lock, and holds it until the script and its children have ended. One change runs at a time, so a
# repeat waits for a script that has outlived its connection.
lock_machine() {
  exec 9>/run/cutover.lock
  flock 9
}
