# What makes a disk a running machine: its cgroups, its namespaces and its first process.

# One line for each hierarchy: its controllers ("-" for v2), where it is mounted, and the caller's own group in it.
hierarchies() {
  local id controllers path mount
  while IFS=: read -r id controllers path; do
    if [[ $id == 0 ]]; then mount=$(findmnt -nfo TARGET -t cgroup2 || true)
    else mount=$(findmnt -nfo TARGET -t cgroup -O "$controllers" || true); fi
    [[ -z $mount ]] || echo "${controllers:--} $mount $mount${path%/}"
  done </proc/self/cgroup
}

# Below the caller's own groups, so that its limits hold for the machine.
make_cgroups() {
  local controllers mount parent group file
  while read -r controllers mount parent; do
    group=$parent/machine-lab-$NETWORK-$N
    echo "$controllers $mount $group" >>"$M/cgroups"
    mkdir -p "$group"
    [[ $controllers != *cpuset* ]] || for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$group/$file"; done
  done < <(hierarchies)
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete 2>/dev/null; }

# The kernel may lack ISO 9660, so cloud-init gets the drive's files in the folder where it looks for them first.
insert_drive() { # ISO
  local to=$M/disk/var/lib/cloud/seed/config_drive
  rm -rf "$to"
  [[ -n $1 ]] || return 0
  [[ $(blkid -p -s LABEL -o value "$1") == config-2 ]] || die "$1 does not have the label config-2"
  mkdir -p "$to"
  in_root bsdtar -cf - @- <"$1" | tar -xf - -C "$to"
  touch "$M/has-drive"
}

has_booted() { INIT=$(pgrep -P "$1" -x systemd) || [[ -z $(birth "$1") ]]; }

on() { # NAME [ISO]
  started
  has_ended "$M/init.pid" || return 0
  off "$1"
  [[ -z ${2:-} && ! -f $M/has-drive ]] || insert_drive "${2:-}"
  make_cgroups
  daemon "$M/console" unshare --net "$SELF" _enter "$1"
  await has_booted $! || true
  [[ -n $INIT ]] || { off "$1"; die "the machine $1 did not start: $(tail -3 "$M/console.log")"; }
  record "$INIT" "$M/init.pid"
}

# The link goes first, so that the machine falls silent and closes no connection.
off() {
  local group
  if NETWORK=$(pid_of "$LAB/network.pid"); then
    in_lab ip link delete "m$N" 2>/dev/null || true
    in_lab ip route delete "$PODS.$N.0/24" 2>/dev/null || true
  fi
  end "$M/init.pid"
  end "$M/console.pid"
  if [[ -f $M/cgroups ]]; then
    while read -r _ _ group; do await remove_cgroup "$group" || die "$group is still in use"; done <"$M/cgroups"
    rm "$M/cgroups"
  fi
}

# Runs in the machine's new network namespace, and connects it to the bridge.
_enter() {
  machine "$1"; started
  local group
  while read -r _ _ group; do echo $$ >"$group/cgroup.procs"; done <"$M/cgroups"
  ip -batch - <<END
link add eth0 address $(printf '02:77:00:00:00:%02x' "$N") type veth peer name m$N netns $NETWORK
link set lo up
address add $NET.$N/24 dev eth0
link set eth0 up
route add default via $NET.1
END
  in_lab ip -batch - <<END
link set m$N master br0 up
route replace $PODS.$N.0/24 via $NET.$N
END
  sysctl -qw net.ipv4.ip_forward=1
  exec unshare --mount --uts --ipc --cgroup --pid --fork --kill-child "$SELF" _init "$1"
}

mount_devices() {
  mount -t tmpfs -o mode=755 tmpfs dev
  cp -a /dev/{null,zero,full,random,urandom,tty} dev/
  cp -a /dev/null dev/kmsg
  mkdir dev/{pts,shm}; mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts; ln -s pts/ptmx dev/ptmx
  touch dev/console; mount --bind "$M/console.log" dev/console
}

# Of the kernel's settings only the network's are the machine's own. The kubelet insists on these, and gets copies.
mount_proc() {
  local pair name
  mount -t proc proc proc
  mount --bind proc/sys proc/sys; mount --bind proc/sys/net proc/sys/net; mount -o remount,bind,ro proc/sys
  [[ ! -e proc/sysrq-trigger ]] || mount --bind dev/null proc/sysrq-trigger
  for pair in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000 \
    "kernel/random/boot_id=$(</proc/sys/kernel/random/uuid)"; do
    name=${pair%=*}; put "run/sysctl/$name" <<<"${pair#*=}"; mount --bind "run/sysctl/$name" "proc/sys/$name"
  done
}

mount_sys() {
  local controllers mount name
  mount -t sysfs -o ro sysfs sys
  mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
  while read -r controllers mount _; do
    mkdir -p ".$mount"
    if [[ $controllers == - ]]; then mount -t cgroup2 cgroup2 ".$mount"
    else mount -t cgroup -o "$controllers" cgroup ".$mount"; fi
    [[ $controllers != *,* ]] || for name in ${controllers//,/ }; do ln -s "${mount##*/}" "sys/fs/cgroup/$name"; done
  done <"$M/cgroups"
}

# The machine's first process: assembles its root, and becomes systemd.
_init() {
  machine "$1"
  local pair
  hostname "$1"
  # By relative paths, since a comma or a colon in one would be taken for a separator.
  cd "$M"
  mount -t overlay overlay -o "lowerdir=$(realpath --relative-to=. "$ROOT"),upperdir=disk,workdir=work" mount
  cd mount
  for pair in containerd:lib/containerd kubelet:lib/kubelet etcd:lib/etcd log:log; do
    mkdir -p "var/${pair#*:}"; mount --bind "$M/${pair%:*}" "var/${pair#*:}"
  done
  mount -t tmpfs -o mode=755 tmpfs run
  mount_devices; mount_proc; mount_sys

  pivot_root . mnt; cd /; hash -r
  umount -l /mnt
  mount --make-rshared /
  exec setpriv --bounding-set=-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-mac_admin \
    env -i container=machine-lab /lib/systemd/systemd
}
