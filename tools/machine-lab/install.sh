# The root file system that every machine starts from.

PACKAGES=systemd-sysv,dbus,cloud-init,sudo,containerd,runc,containernetworking-plugins,iptables,conntrack
PACKAGES+=,iproute2,ethtool,procps,netbase,curl,busybox,haproxy,dnsmasq-base,libarchive-tools

# Debian 12's own etcd is too old for kubeadm's probes.
ETCD_SUITE=trixie

build_root() { # MIRROR SUITE
  rm -rf --one-file-system "$ROOT.new"
  unshare --mount mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --include=$PACKAGES "$2" "$ROOT.new" "deb $1 $2 main"
  mv "$ROOT.new" "$ROOT"
}

fetch_etcd() { # MIRROR
  local work=$SYSTEM/etcd deb
  local apt=(apt-get -qq -o APT::Sandbox::User=root -o "Dir::Etc::SourceList=$work/list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
  mkdir -p "$work"/{lists/partial,cache}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $1 $ETCD_SUITE main" >"$work/list"
  (cd "$work" && "${apt[@]}" update && "${apt[@]}" download etcd-server etcd-client)
  for deb in "$work"/*.deb; do dpkg -x "$deb" "$work"; done
}

configure_root() { # SANDBOX-IMAGE
  cp -rT --no-preserve=mode "$SOURCE/root" "$ROOT"
  sed -i "s|@SANDBOX_IMAGE@|$1|" "$ROOT/etc/containerd/config.toml"
  cp "$SYSTEM/etcd/usr/bin/etcdctl" "$ROOT/usr/local/bin/"
  rm -f "$ROOT"/etc/{resolv.conf,hostname} "$ROOT/var/lib/dbus/machine-id"
  : >"$ROOT/etc/machine-id"
  echo "nameserver $NET.1" >"$ROOT/etc/resolv.conf"
  echo "127.0.0.1 localhost" >"$ROOT/etc/hosts"
  in_root systemctl -q enable kubelet containerd
  in_root systemctl -q mask systemd-{sysctl,binfmt,modules-load,pstore,random-seed,remount-fs,udevd,timesyncd}.service \
    {haproxy,networking,console-getty,getty-static,getty@tty1,e2scrub_reap}.service \
    {apt-daily,apt-daily-upgrade,fstrim,e2scrub_all}.timer systemd-journald-audit.socket \
    proc-sys-fs-binfmt_misc.automount sys-kernel-{config,debug,tracing}.mount dev-hugepages.mount
}

debian_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $1" | sed -n 1p; }
version_in() { "$1/kubeadm" version -o short | sed 's/[-+].*//'; }

# It does nothing where the same programs were installed from the same source.
install_lab() { # COREDNS FOLDER...
  (($# >= 2)) || die "usage: install COREDNS FOLDER..."
  local coredns=$1 folder version versions=() suite mirror stamp lab; shift
  for folder; do versions+=("$(version_in "$folder")"); done
  stamp=$(cd "$SOURCE" && find install.sh images.sh images root -type f | sort | xargs cat | cksum)
  stamp+=" ${versions[*]}"
  [[ $(cat "$SYSTEM/stamp" 2>/dev/null) != "$stamp" ]] || return 0
  for lab in "$MACHINE_LAB_DIR"/labs/*; do
    has_ended "$lab/network.pid" || die "the lab's root is out of date: run 'MACHINE_LAB=${lab##*/} $SELF stop' first"
  done

  echo "Building a Debian root with Kubernetes ${versions[*]}. This happens once, and takes a few minutes." >&2
  suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
  [[ -n $(debian_mirror "$suite") ]] || apt-get -qq update
  mirror=$(debian_mirror "$suite")
  [[ -n $mirror ]] || die "apt knows no source for Debian $suite"
  if ! command -v mmdebstrap >/dev/null || ! command -v ip >/dev/null || ! command -v pgrep >/dev/null; then
    apt-get -qq -o DPkg::Lock::Timeout=600 install --no-install-recommends mmdebstrap iproute2 procps >/dev/null
  fi
  mkdir -p "$SYSTEM"
  rm -rf "$SYSTEM"/{stamp,store,work}
  if [[ $(cat "$SYSTEM/packages" 2>/dev/null) != "$PACKAGES" ]]; then
    rm -rf --one-file-system "$ROOT"
    build_root "$mirror" "$suite"
    echo "$PACKAGES" >"$SYSTEM/packages"
  fi
  [[ -x $SYSTEM/etcd/usr/bin/etcd ]] || fetch_etcd "$mirror"

  local work=$SYSTEM/work
  base_layer "$work"
  for folder; do
    version=$(version_in "$folder")
    mkdir -p "$ROOT/opt/kubernetes/$version"
    cp "$folder"/{kubeadm,kubelet,kubectl} "$ROOT/opt/kubernetes/$version/"
    kubernetes_images "$work" "$folder" "$version" "$coredns"
  done
  mkdir "$work/empty"
  pack "$work" lab.test/busybox:1 "$work/empty"
  preload "$work" "$SYSTEM/store"
  configure_root "$(images_of "$1" "${versions[0]}" | grep /pause:)"
  printf '%s\n' "${versions[@]}" >"$SYSTEM/versions"
  echo "$stamp" >"$SYSTEM/stamp"
}
