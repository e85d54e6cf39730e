# shellcheck shell=sh
# The end of a log. Secrets are masked later, on the runner, which would not recognise one that was cut in two. So a cut may
# only fall between the lines that the program wrote. But Docker stores a long line as several records of 16 KiB, journald
# breaks one into lines of 48 KiB, and both count those pieces.

# whole_lines WANTED RECORD_BYTES is given one record more than is wanted. If that many came, the first line may lack its
# start, and is dropped with all of its pieces.
whole_lines() {
  LC_ALL=C awk -v wanted="$1" -v size="$2" '
    { line[NR] = $0; records += int(length($0) / size) + 1 }
    END {
      first = 1
      if (records > wanted) for (first = 2; first <= NR && length(line[first - 1]) == 48 * 1024; ) first++
      for (; first <= NR; first++) print line[first]
    }'
}

# container_tail COUNT NAME
container_tail() {
  docker logs --tail $(($1 + 1)) "$2" 2>&1 | whole_lines "$1" $((16 * 1024))
}

# unit_tail COUNT NAME
unit_tail() {
  journalctl --no-pager -q -o cat -n $(($1 + 1)) -u "$2" | whole_lines "$1" $((48 * 1024 + 1))
}

# file_ending FILE prints the last 16 KiB as one word, from which `latestLine` in logs.ts takes the last whole line.
file_ending() {
  tail -c $((16 * 1024)) "$1" | base64 -w 0
}
