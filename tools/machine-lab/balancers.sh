# A balancer is one haproxy, which sends to those members whose API server is ready.

free_endpoint() {
  local port=6443
  while grep -qsx "$NET.1:$port" "$LAB"/balancers/*/endpoint; do port=$((port + 1)); done
  echo "$NET.1:$port"
}

haproxy_config() { # ENDPOINT MACHINE[:PORT]...
  local member number port
  printf '%s\n' global ' maxconn 1000' ' nbthread 1' defaults ' mode tcp' ' timeout connect 3s' ' timeout client 1h' \
    ' timeout server 1h' ' timeout check 5s' ' option redispatch 1' 'listen api' " bind $1" ' option httpchk GET /readyz'
  for member in "${@:2}"; do
    named "${member%:*}"
    { read -r number <"$LAB/machines/${member%:*}/number"; } 2>/dev/null || continue
    port=6443; [[ $member != *:* ]] || port=$((${member##*:}))
    echo " server ${member%:*} $NET.$number:$port check check-ssl verify none inter 2s"
  done
}

balance() { # NAME [-l IP:PORT] MACHINE[:PORT]...
  named "${1:-}"
  local b=$LAB/balancers/$1 endpoint= config old; shift
  if [[ ${1:-} == -l ]]; then
    [[ ${2:-} =~ ^[0-9.]+:[0-9]+$ ]] || die "'${2:-}' is not an address and a port"
    endpoint=$2; shift 2
    [[ $endpoint == "$NET.1:"* ]] || in_lab ip address replace "${endpoint%:*}/32" dev lo
  fi
  [[ -n $endpoint ]] || endpoint=$(cat "$b/endpoint" 2>/dev/null || free_endpoint)
  config=$(haproxy_config "$endpoint" "$@")
  if ! old=$(pid_of "$b/pid") || [[ $config != "$(<"$b/config")" ]]; then
    put "$b/config" <<<"$config"
    echo "$endpoint" >"$b/endpoint"
    # The one before keeps its connections, so it is remembered too.
    [[ -z $old ]] || mv "$b/pid" "$b/pid.$old"
    in_lab unshare --mount sh -c 'mount --bind "$1" "$0/mnt" && shift && exec chroot "$0" "$@"' "$ROOT" "$b" \
      haproxy -q -D -f /mnt/config -p /mnt/started ${old:+-sf "$old"}
    record "$(<"$b/started")" "$b/pid"
  fi
  echo "$endpoint"
}

unbalance() {
  named "${1:-}"
  local file
  for file in "$LAB/balancers/$1"/pid*; do end "$file"; done
  rm -rf "$LAB/balancers/$1"
}

balancers() {
  local b
  for b in "$LAB"/balancers/*; do
    awk -v name="${b##*/}" '$1 == "bind" { line = name " " $2 } $1 == "server" { line = line " " $2 }
      END { if (line) print line }' "$b/config" 2>/dev/null || true
  done
}
