// A pretend server, on which kubeadm and a kubelet can do as they please: private network, mount, host-name and
// process namespaces, with no route out. Everything in it ends with it.

import { mkdir, writeFile } from "node:fs/promises";
import { delimiter, dirname } from "node:path";
import type { Daemon, DaemonSpec } from "../process/daemon.ts";
import { run } from "../process/run.ts";
import { inSandbox } from "../process/sandbox.ts";
import { programPath } from "../services/locate.ts";

export const HOST_NAME = "node1";
/** On its own loopback device. kubeadm will not advertise 127.0.0.1. */
export const HOST_ADDRESS = "10.255.0.1";

// A kubelet sets kernel parameters and makes cgroups, and no namespace keeps those from the real machine. So it is
// shown the values that it wants, and both are read-only.
const SET_UP = `
set -eu
read -r pid _ < /proc/self/stat
mount -t proc proc /proc
busybox ip link set lo up
busybox ip address add ${HOST_ADDRESS}/32 dev lo
busybox hostname ${HOST_NAME}
for folder in /var/lib /var/log /run; do mount -t tmpfs tmpfs $folder; done
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1; do
  file=$(mktemp -p /run)
  echo "\${setting#*=}" > "$file"
  mount --bind "$file" "/proc/sys/\${setting%=*}"
done
for folder in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
  mount -o remount,bind,ro "$folder"
done
mkdir /run/etc /run/etc.work
mount -t overlay overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work /etc
rm -rf /etc/resolv.conf /etc/hosts /etc/kubernetes /etc/cni
echo "nameserver 127.0.0.1" > /etc/resolv.conf
echo "127.0.0.1 localhost ${HOST_NAME}" > /etc/hosts
echo "host $pid is up"
exec sleep infinity
`;

/** Its arguments are where to listen and where to connect, each a port or the path of a socket. */
const RELAY = `
const { connect, createServer } = require("node:net");
const [from, to] = process.argv.slice(1).map((at) => (Number(at) ? { host: "127.0.0.1", port: Number(at) } : { path: at }));
createServer((near) => require("node:stream").pipeline(near, connect(to), near, () => {})).listen(from, () => console.log("relaying"));
`;

export interface HostLab {
  /** Runs shell to its end. Resolves with stdout, or rejects with stderr. */
  sh(script: string, input?: string): Promise<string>;
  start(spec: Omit<DaemonSpec, "env">): Promise<Daemon>;
  write(path: string, content: string, mode?: number): Promise<void>;
  /** Makes a port of the real machine's loopback answer on the host's own. */
  reach(port: number): Promise<void>;
  stop(): Promise<void>;
}

/** kubeadm, the kubelet, containerd and the Kubernetes servers are on its PATH. */
export function startHost(): Promise<HostLab> {
  const programs = [
    programPath("kubeadm", "kubeadm"),
    programPath("kubernetes", "etcd"),
    programPath("host", "busybox"),
  ];
  const PATH = [...programs.map((program) => dirname(program)), process.env.PATH].join(delimiter);
  return inSandbox("host", async (sandbox) => {
    const { announcement } = await sandbox.start({
      program: "unshare",
      args: ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "sh", "-c", SET_UP],
      env: { PATH },
      ready: /host \d+ is up/,
    });
    const pid = announcement.replaceAll(/\D/g, "");
    const enter = ["--target", pid, "--net", "--mount", "--uts", "--pid", "env", "-i", `PATH=${PATH}`, "HOME=/run"];
    return {
      sh: (script, input) => run("nsenter", [...enter, "sh", "-ec", script], input),
      start: ({ program, args, ready }) =>
        sandbox.start({ program: "nsenter", args: [...enter, program, ...args], ready }),
      async write(path, content, mode) {
        const outside = `/proc/${pid}/root${path}`;
        await mkdir(dirname(outside), { recursive: true });
        await writeFile(outside, content, { mode });
      },
      async reach(port) {
        const [socket, relay, ready] = [sandbox.path(`${port}.sock`), ["-e", RELAY], /relaying/];
        await sandbox.start({ program: process.execPath, args: [...relay, socket, `${port}`], ready });
        await sandbox.start({
          program: "nsenter",
          args: [...enter, process.execPath, ...relay, `${port}`, socket],
          ready,
        });
      },
      stop: () => sandbox.close(),
    };
  });
}
