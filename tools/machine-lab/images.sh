# Container images, made from programs on this computer, under the names that kubeadm asks for.

copy_libraries() { # DESTINATION FILE-IN-ROOT...
  local to=$1 file; shift
  for file in $(in_root ldd "$@" | grep -o '[[:space:]]/[^ ]*' | sort -u); do
    in_root cat "$file" | put "$to$file"
    chmod 755 "$to$file"
  done
}

# What every image has: busybox, and the libraries of C, C++ and Go programs.
base_layer() { # WORK
  local to=$1/base applet
  mkdir -p "$to"/{bin,etc,tmp}; chmod 1777 "$to/tmp"
  cp "$ROOT/bin/busybox" "$to/bin/"
  for applet in $(in_root busybox --list); do [[ -e $to/bin/$applet ]] || ln -s busybox "$to/bin/$applet"; done
  copy_libraries "$to" /bin/busybox /usr/bin/{containerd,apt} $(cd "$ROOT" && printf '/%s ' usr/lib/*/lib{dl,pthread,rt}.so.?)
  (cd "$ROOT" && cp --parents lib/*/lib{dl,pthread,rt}.so.? "$to")
  tar -C "$to" -cf "$SYSTEM/base.tar" .
}

# Adds an archive in Docker's format to WORK/archives.
pack() { # WORK TAG DIR [ENTRYPOINT...]
  local work=$1 tag=$2 files=$3 base top entrypoint=null; shift 3
  (($# == 0)) || entrypoint="[$(printf '"%s",' "$@" | sed 's/,$//')]"
  mkdir -p "$work"/{image,archives}
  ln -f "$SYSTEM/base.tar" "$work/image/"
  (
    cd "$work/image"
    tar -C "$files" --owner=0 --group=0 --mode=go+rX -cf top.tar .
    base=$(sha256sum <base.tar) top=$(sha256sum <top.tar)
    cat >config.json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=$GUEST_PATH"], "Entrypoint": $entrypoint},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:${base%% *}", "sha256:${top%% *}"]}}
END
    echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$tag\"], \"Layers\": [\"base.tar\", \"top.tar\"]}]" >manifest.json
    tar -cf "../archives/${tag//[\/:]/_}.tar" manifest.json config.json base.tar top.tar
  )
}

# Unpacks the archives into a containerd store, so that no machine has to. It removes WORK.
preload() { # WORK STORE
  mkdir -p "$2" "$ROOT/var/lib/containerd"
  unshare --mount --net --pid --fork --kill-child bash -ec '
    mount --bind "$1" "$1"; mount -t proc proc "$1/proc"; mount -t tmpfs tmpfs "$1/run"; mount --rbind /dev "$1/dev"
    mount --bind "$2/archives" "$1/mnt"; mount --bind "$3" "$1/var/lib/containerd"
    exec chroot "$1" sh -ec "$4"' - "$ROOT" "$1" "$2" '
    printf "version = 2\ndisabled_plugins = [\"io.containerd.grpc.v1.cri\"]\n" >/run/containerd.toml
    containerd -c /run/containerd.toml -l fatal & daemon=$!
    for try in $(seq 240); do ctr version >/dev/null 2>&1 && break; sleep 0.5; done
    for archive in /mnt/*.tar; do ctr -n k8s.io images import "$archive" >/dev/null; done
    kill $daemon; wait $daemon'
  rm -rf "$1"
}

# Layers never change, so links do for them. The databases are copied.
copy_store() { # FROM TO
  local db
  cp -al "$1" "$2"
  for db in "$2"/*/*.db; do cp "$db" "$db.new"; mv "$db.new" "$db"; done
}

images_of() { "$1/kubeadm" config images list --kubernetes-version "$2"; }

kubernetes_images() { # WORK FOLDER VERSION COREDNS
  local to=$1/layer tag name entrypoint program
  for tag in $(images_of "$2" "$3"); do
    name=${tag%:*}; name=${name##*/}; entrypoint=()
    rm -rf "$to"; mkdir -p "$to"/usr/{local/bin,libexec,sbin}
    # These three are started through a script that adapts them to the lab.
    [[ ! -f $SOURCE/images/$name ]] || install "$SOURCE/images/$name" "$to/usr/local/bin/"
    case $name in
      pause) entrypoint=(sleep 2147483647) ;;
      etcd) cp "$SYSTEM/etcd/usr/bin/etcd" "$to/usr/libexec/" ;;
      coredns) cp "$4" "$to/usr/libexec/coredns"; entrypoint=(coredns) ;;
      kube-proxy)
        cp "$2/$name" "$to/usr/libexec/"
        cp "$ROOT/usr/sbin/xtables-nft-multi" "$to/usr/sbin/"
        for program in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$to/usr/sbin/$program"; done
        (cd "$ROOT" && cp -a --parents usr/lib/*/xtables etc/protocols "$to")
        copy_libraries "$to" /usr/sbin/xtables-nft-multi
        ;;
      *) cp "$2/$name" "$to/usr/local/bin/" ;;
    esac
    pack "$1" "$tag" "$to" "${entrypoint[@]}"
  done
}

image() { # TAG DIR [ENTRYPOINT...]
  [[ -d ${2:-} ]] || die "usage: image TAG DIR [ENTRYPOINT...]"
  pack "$LAB/work" "$1" "$(readlink -f "$2")" "${@:3}"
  preload "$LAB/work" "$LAB/store"
}
