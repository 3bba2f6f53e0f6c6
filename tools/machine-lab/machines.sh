# A machine's record and its disk.

machine() { named "${1:-}"; M=$LAB/machines/$1; [[ -f $M/number ]] || die "there is no machine $1"; N=$(<"$M/number"); }

# Addresses go round, so that a replacement does not get its predecessor's.
free_number() {
  local n try
  n=$(cat "$LAB/last" 2>/dev/null || echo 9)
  for try in $(seq 240); do
    n=$((n >= 249 ? 10 : n + 1))
    grep -qsx $n "$LAB"/machines/*/number || { echo $n | tee "$LAB/last"; return; }
  done
  die "no address is free"
}

# It is renamed into place, so a machine exists whole, with its tags, or not at all.
assemble() { # NAME VERSION DIR TAG...
  local to=$LAB/machines/.new n tool
  [[ ! -e $LAB/machines/$1 ]] || die "the machine $1 exists"
  n=$(free_number)
  rm -rf "$to"
  mkdir -p "$to"/{disk/usr/bin,work,mount,kubelet,etcd,log}
  echo "$n" >"$to/number"
  echo "$2" "${@:4}" >"$to/details"
  copy_store "$LAB/store" "$to/containerd"
  for tool in kubeadm kubelet kubectl; do ln -s "/opt/kubernetes/$2/$tool" "$to/disk/usr/bin/"; done
  tr -d - </proc/sys/kernel/random/uuid | put "$to/disk/etc/machine-id"
  put "$to/disk/etc/cni/net.d/10-lab.conflist" <<END
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp", "ipam": {"type": "host-local",
 "dataDir": "/run/cni-ipam", "ranges": [[{"subnet": "$PODS.$n.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
  cp -rT "$3" "$to/disk"
  mv "$to" "$LAB/machines/$1"
}

create() {
  named "${1:-}"; started
  [[ -d ${3:-} ]] || die "usage: create NAME VERSION DIR [TAG...]"
  grep -qxF -- "$2" "$SYSTEM/versions" || die "Kubernetes $2 is not installed; there is $(xargs <"$SYSTEM/versions")"
  locked "$LAB/machines" assemble "$@"
}

discard() { # NAME
  local trash
  [[ -d $M ]] || return 0
  # As when a cloud terminates an instance, its connections are closed.
  end "$M/init.pid"
  off "$1"
  trash=$(mktemp -d "$LAB/trash.XXXXXX")
  mv "$M" "$trash"
  rm -rf --one-file-system "$trash"
}

destroy() {
  named "${1:-}"
  [[ -d $LAB/machines/$1 ]] || return 0
  machine "$1"
  locked "$M" discard "$1"
}

list() {
  local m number details power
  for m in "$LAB"/machines/*; do
    # One may be destroyed at any moment.
    { read -r number <"$m/number" && read -r details <"$m/details"; } 2>/dev/null || continue
    if has_ended "$m/init.pid"; then power=off; else power=on; fi
    echo "${m##*/} $power $NET.$number $details"
  done
}

enter() { # NAME COMMAND...
  machine "${1:-}"
  local pid
  pid=$(pid_of "$M/init.pid") || die "the machine $1 is off"
  exec nsenter -t "$pid" --mount --uts --ipc --net --pid --root --wd env -i PATH=$GUEST_PATH HOME=/root "${@:2}"
}
