#cloud-boothook
#!/usr/bin/env python3
# Fetches this instance's bootstrap data with its role, and leaves it where cloud-init looks next.
# It needs only the Python that cloud-init runs on.
import base64, gzip, hashlib, hmac, json, os, sys, time, urllib.request

SETTINGS = json.loads(base64.b64decode("@SETTINGS@"))
SERVICE, REGION = SETTINGS["service"], SETTINGS["region"]
ROOT = sys.argv[1] if len(sys.argv) > 1 else "/"
METADATA = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254").rstrip("/")
ENDPOINT = os.environ.get("AWS_ENDPOINT_URL", SETTINGS["endpoint"]).rstrip("/")
CONFIG = os.path.join(ROOT, "etc/cloud/cloud.cfg.d/99_ironherd.cfg")
# Not through the link "instance": image-builder's Ubuntu images run boothooks before cloud-init has made it.
INSTANCE = os.path.join(ROOT, "var/lib/cloud/instances", os.environ["INSTANCE_ID"])
SCRIPT = os.path.join(INSTANCE, "scripts/ironherd")
DONE = os.path.join(INSTANCE, "ironherd-fetched")
# Those images want a template here, and make a world-readable copy of it. So it is an empty one.
TEMPLATE = os.path.join(ROOT, "etc/secret-userdata.txt")
PATIENCE_SECONDS = 600


def metadata(path, method, headers):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(METADATA + "/latest/" + path, method=method, headers=headers)
    return direct.open(request, timeout=10).read().decode()


def fact(path):
    token = metadata("api/token", "PUT", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    return metadata("meta-data/" + path, "GET", {"X-aws-ec2-metadata-token": token}).strip()


def credentials():
    path = "iam/security-credentials/"
    return json.loads(fact(path + fact(path)))


def own_names():
    # The instances of a batch share this script, and differ only in their launch index.
    if "members" not in SETTINGS:
        return SETTINGS["names"]
    identity = SETTINGS["members"][int(fact("ami-launch-index"))]
    return [name.format(identity) for name in SETTINGS["names"]]


def call(keys, target, payload):
    body, now = json.dumps(payload).encode(), time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {
        "content-type": "application/x-amz-json-1.1",
        "host": ENDPOINT.split("//")[1],
        "x-amz-date": now,
        "x-amz-security-token": keys["Token"],
        "x-amz-target": target,
    }
    names, scope = ";".join(headers), "/".join([now[:8], REGION, SERVICE, "aws4_request"])
    lines = "".join("%s:%s\n" % header for header in headers.items())
    canonical = "\n".join(["POST", "/", "", lines, names, hashlib.sha256(body).hexdigest()])
    signed = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(canonical.encode()).hexdigest()])
    key = ("AWS4" + keys["SecretAccessKey"]).encode()
    for part in scope.split("/") + [signed]:
        key = hmac.new(key, part.encode(), hashlib.sha256).digest()
    claim = "Credential=%s/%s, SignedHeaders=%s, Signature=%s" % (keys["AccessKeyId"], scope, names, key.hex())
    headers["authorization"] = "AWS4-HMAC-SHA256 " + claim
    return json.load(urllib.request.urlopen(urllib.request.Request(ENDPOINT + "/", body, headers), timeout=30))


def chunk(keys, name):
    if SERVICE == "ssm":
        return call(keys, "AmazonSSM.GetParameter", {"Name": name, "WithDecryption": True})["Parameter"]["Value"]
    return call(keys, "secretsmanager.GetSecretValue", {"SecretId": name})["SecretBinary"]


def fetch():
    # A new role, a new route and a new secret each take a while to be usable.
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.5
    while True:
        try:
            keys = credentials()
            return gzip.decompress(b"".join(base64.b64decode(chunk(keys, name)) for name in own_names()))
        except Exception as error:
            print("ironherd: cannot fetch the bootstrap data from %s: %s" % (SERVICE, error), file=sys.stderr)
            if time.monotonic() > deadline:
                sys.exit(1)
            time.sleep(pause)
            pause = min(pause * 2, 15)


def write(path, data, mode):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with os.fdopen(os.open(path + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        file.write(data)
    os.replace(path + ".new", path)


# A boothook runs at every boot, and the secrets are gone once the Node has joined.
if not os.path.exists(DONE):
    data = fetch()
    if data.startswith(b"#!"):
        write(SCRIPT, data, 0o700)
    else:
        write(CONFIG, data, 0o600)
    write(TEMPLATE, b"## template: jinja\n#cloud-config\n{}\n", 0o600)
    write(DONE, b"", 0o600)
