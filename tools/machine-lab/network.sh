# A lab is a network namespace. A process holds it, so nothing is left in this computer's own mounts or routes.

SERVICE_PORT=7000

started() { NETWORK=$(pid_of "$LAB/network.pid") || die "the lab '$MACHINE_LAB' is not running: start it first"; }
in_lab() { nsenter --net="/proc/$NETWORK/ns/net" "$@"; }
is_apart() { [[ $(cat "/proc/$NETWORK/comm") == sleep ]]; }
listens() { [[ -n $(in_lab ss -Hltn "sport = $1") ]]; }

start() {
  [[ -f $SYSTEM/stamp ]] || die "the lab is not installed: 'npm run example:cluster' does that"
  has_ended "$LAB/network.pid" || return 0
  stop
  mkdir -p "$LAB"/{machines,balancers}
  # Machines' disks hold their clusters' keys.
  chmod 700 "$LAB"
  copy_store "$SYSTEM/store" "$LAB/store"
  daemon "$LAB/network" unshare --net sleep infinity
  started
  await is_apart || die "cannot create a network namespace: $(<"$LAB/network.log")"
  in_lab ip -batch - <<END
link set lo up
link add br0 address 02:77:00:00:00:01 type bridge
address add $NET.1/24 dev br0
link set br0 up
END
  in_lab sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.{all,br0}.send_redirects=0

  # The names that moto gives to load balancers lead to the lab's balancers. No other name exists.
  daemon "$LAB/names" nsenter --net="/proc/$NETWORK/ns/net" chroot "$ROOT" dnsmasq --keep-in-foreground --pid-file= \
    --conf-file=/dev/null --log-facility=- --no-resolv --no-hosts --bind-interfaces --listen-address=$NET.1 \
    --address=/elb.amazonaws.com/$NET.1 --local=/elb.amazonaws.com/ --address=/#/
  daemon "$LAB/service" nsenter --net="/proc/$NETWORK/ns/net" node "$TOOLS/dist/machine-lab/service.js" $NET.1 $SERVICE_PORT
  await listens 53 || die "the name server did not start: $(<"$LAB/names.log")"
  await listens $SERVICE_PORT || die "the service did not start: $(<"$LAB/service.log")"
}

stop() {
  local each
  end "$LAB/service.pid"
  for each in "$LAB"/machines/*; do [[ ! -d $each ]] || destroy "${each##*/}"; done
  for each in "$LAB"/balancers/*; do [[ ! -d $each ]] || unbalance "${each##*/}"; done
  for each in names network; do end "$LAB/$each.pid"; done
  rm -rf --one-file-system "$LAB"
}

# A proxy would be out of reach, and so would this computer's name server.
run() {
  started
  exec nsenter --net="/proc/$NETWORK/ns/net" unshare --mount \
    sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$ROOT/etc/resolv.conf" \
    env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY MACHINE_LAB_URL=http://$NET.1:$SERVICE_PORT \
    KUBECONFIG="$LAB/kubeconfig" PATH="$ROOT/opt/kubernetes/$(tail -1 "$SYSTEM/versions"):$PATH" "$@"
}
