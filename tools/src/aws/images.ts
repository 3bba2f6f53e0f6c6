const CLUSTER_API = "819546954734";
const CANONICAL = "099720109477";

const image = (id: string, owner: string, name: string, year: number, architecture = "x86_64") => ({
  ami_id: `ami-${id.padStart(17, "0")}`,
  owner_id: owner,
  name,
  architecture,
  creation_date: `${year}-01-01T00:00:00.000Z`,
  public: true,
  virtualization_type: "hvm",
  root_device_type: "ebs",
});

/** Stand-ins for the images that others publish, in the form in which moto loads them. */
export const PUBLIC_IMAGES = [
  image("a1", CLUSTER_API, "capa-ami-ubuntu-24.04-v1.34.0-1", 2024),
  image("a2", CLUSTER_API, "capa-ami-ubuntu-24.04-v1.34.0-2", 2025),
  image("a3", CLUSTER_API, "capa-ami-ubuntu-24.04-v1.34.0-3", 2026, "arm64"),
  // The machine lab boots this one.
  image("a4", CLUSTER_API, "capa-ami-ubuntu-24.04-v1.34.3-1", 2025),
  image("f1", CLUSTER_API, "capa-ami-flatcar-stable-v1.34.0-1", 2025),
  // An impostor: newer, and of the same name.
  image("bad", "999999999999", "capa-ami-ubuntu-24.04-v1.34.0-4", 2026),
  image("b1", CANONICAL, "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20250101", 2025),
];
