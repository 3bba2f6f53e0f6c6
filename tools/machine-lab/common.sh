# Where things are kept, and how processes are recorded.

SYSTEM=$MACHINE_LAB_DIR/system
ROOT=$SYSTEM/root
LAB=$MACHINE_LAB_DIR/labs/$MACHINE_LAB
NET=10.77.0
PODS=10.244
GUEST_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
PATH=$PATH:/usr/sbin:/sbin

die() { echo "machine-lab: $*" >&2; exit 1; }
put() { mkdir -p "$(dirname "$1")"; cat >"$1"; }
named() { [[ ${1:-} =~ ^[a-z0-9][a-z0-9.-]{0,62}$ ]] || die "'${1:-}' is not a host name"; }
in_root() { chroot "$ROOT" /usr/bin/env -i PATH=$GUEST_PATH "$@"; }

# Holds a lock on a folder. What the command leaves running does not inherit it.
locked() { local folder=$1; shift; ( flock 9; "$@" 9<&- ) 9<"$folder"; }

# Tries a command for up to two minutes.
await() {
  local deadline=$((SECONDS + 120))
  until "$@"; do ((SECONDS < deadline)) || return 1; sleep 0.1; done
}

# A process is recorded with its start time, so that a reused pid is never signalled.
birth() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }' || true; }
record() { echo "$1 $(birth "$1")" >"$2"; }
pid_of() {
  local pid since
  [[ -f $1 ]] && read -r pid since <"$1" && [[ -n $since && $(birth "$pid") == "$since" ]] && echo "$pid"
}
has_ended() { ! pid_of "$1" >/dev/null; }
end() {
  local pid
  if pid=$(pid_of "$1"); then kill -KILL "$pid" || true; fi
  await has_ended "$1" || die "process $pid does not end"
  rm -f "$1"
}

# Starts a command that outlives the caller, as the process NAME.pid with the output NAME.log.
daemon() { # NAME COMMAND...
  local name=$1; shift
  setsid "$@" </dev/null >>"$name.log" 2>&1 &
  record $! "$name.pid"
}
