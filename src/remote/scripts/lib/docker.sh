# shellcheck shell=sh
# Docker's API. curl starts several times faster than the `docker` command, and takes a body on standard input.

# docker_api PATH [CURL_OPTION...] prints Docker's reply. If Docker refuses, the reply goes to standard error and it fails.
docker_api() (
  path=$1
  shift
  reply=$(curl -s --unix-socket /var/run/docker.sock --noproxy '*' -w '%{http_code}' "$@" "http://localhost/$path") || {
    echo "Docker does not answer at /var/run/docker.sock (curl exited with $?)." >&2
    exit 1
  }
  body=${reply%???}
  case $reply in
    *2?? | *304) printf %s "$body" ;;
    *) printf %s "$body" >&2 && exit 1 ;;
  esac
)

# any_container FILTER_JSON prints "yes" or "no". It fails only if Docker does, so assign its output before testing it.
any_container() (
  list=$(docker_api containers/json -G -d all=1 --data-urlencode "filters=$1") || exit
  case $list in *'{'*) echo yes ;; *) echo no ;; esac
)
