import { randomUUID } from "node:crypto";
import { EC2 } from "@aws-sdk/client-ec2";
import { STS } from "@aws-sdk/client-sts";
import { eventually, needs, startMoto, startStrictAws } from "@ironherd/tools";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";

needs("moto")("the strict AWS proxy", () => {
  let moto, network, aws, ec2, owner;

  const configFor = ({ env }) => ({
    endpoint: env.AWS_ENDPOINT_URL,
    region: env.AWS_REGION,
    credentials: { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY },
    defaultsMode: "standard",
    maxAttempts: 1,
  });
  const request = (overrides = {}) => ({
    MinCount: 1,
    MaxCount: 1,
    ClientToken: owner,
    ImageId: network.imageId,
    InstanceType: "t3.small",
    KeyName: network.keyName,
    SubnetId: network.subnets[0].id,
    SecurityGroupIds: [network.securityGroupId],
    IamInstanceProfile: { Name: network.instanceProfile },
    TagSpecifications: [{ ResourceType: "instance", Tags: [{ Key: "owner", Value: owner }] }],
    ...overrides,
  });
  const idsOf = (instances) => instances.map(({ InstanceId }) => InstanceId);
  const launch = async (overrides?, options?) =>
    (await ec2.runInstances(request(overrides), options)).Instances[0].InstanceId;
  const inMoto = async () => idsOf(await moto.instances({ tag: "owner", value: owner }));
  const described = async (input) =>
    (await ec2.describeInstances(input)).Reservations.flatMap(({ Instances }) => idsOf(Instances));
  const listed = () => described({ Filters: [{ Name: "tag:owner", Values: [owner] }] });
  const refusal = (name, httpStatusCode = 400) => ({ name, $metadata: { httpStatusCode } });

  beforeAll(async () => {
    moto = await startMoto();
    network = await moto.createNetwork();
  });
  afterAll(() => moto?.stop());
  beforeEach(async () => {
    owner = randomUUID();
    aws = await startStrictAws(moto);
    ec2 = new EC2(configFor(aws));
  });
  afterEach(() => aws.stop());

  describe("client tokens", () => {
    test("repeated and overlapping launches give one instance", async () => {
      const ids = [...(await Promise.all([launch(), launch(), launch()])), await launch()];
      expect(await inMoto()).toEqual([...new Set(ids)]);
      expect(new Set(ids).size).toBe(1);
    });

    test("a launch whose client has left is carried out, and keeps its token", async () => {
      const hold = aws.holdNext("RunInstances", "before");
      const leave = new AbortController();
      const abandoned = launch({}, { abortSignal: leave.signal });
      await hold.reached;
      leave.abort();
      await expect(abandoned).rejects.toMatchObject({ name: "AbortError" });
      hold.release();
      const id = await eventually("the abandoned launch", async () => (await inMoto())[0]);
      expect(await launch()).toBe(id);
    });

    test("changed parameters are a mismatch", async () => {
      await launch();
      await expect(launch({ InstanceType: "t3.large" })).rejects.toMatchObject(refusal("IdempotentParameterMismatch"));
    });

    test.for([
      ["the request", (SubnetId) => ({ SubnetId })],
      ["an interface", (SubnetId) => ({ SubnetId: undefined, NetworkInterfaces: [{ DeviceIndex: 0, SubnetId }] })],
    ])("a token holds in one zone only, with the subnet in %s", async ([, inSubnet]) => {
      for (const { id } of [...network.subnets, ...network.subnets]) await launch(inSubnet(id));
      expect(await inMoto()).toHaveLength(2);
    });

    test("a failed launch does not use up its token", async () => {
      await expect(launch({ SecurityGroupIds: ["sg-00000000"] })).rejects.toMatchObject(
        refusal("InvalidGroup.NotFound"),
      );
      expect([await launch()]).toEqual(await inMoto());
    });

    test("a repeat shows that the instance has been terminated", async () => {
      const id = await launch();
      await ec2.terminateInstances({ InstanceIds: [id] });
      const { Instances } = await ec2.runInstances(request());
      expect(Instances).toMatchObject([{ InstanceId: id, State: { Name: "terminated" } }]);
      expect(await inMoto()).toEqual([]);
    });

    test("or is refused for that reason, on request", async () => {
      const refusing = await startStrictAws(moto, { terminatedReplay: "error" });
      onTestFinished(refusing.stop);
      ec2 = new EC2(configFor(refusing));
      await ec2.terminateInstances({ InstanceIds: [await launch()] });
      await expect(launch()).rejects.toMatchObject(refusal("IdempotentInstanceTerminated"));
    });

    test("instances are found by token, together with other filters", async () => {
      const id = await launch();
      await launch({ ClientToken: "another" });
      const byToken = { Name: "client-token", Values: ["unused", owner] };
      const inState = (state) => ({ Name: "instance-state-name", Values: [state] });
      expect(await described({ Filters: [byToken] })).toEqual([id]);
      expect(await described({ Filters: [byToken, inState("running")] })).toEqual([id]);
      expect(await described({ Filters: [byToken, inState("stopped")] })).toEqual([]);
    });
  });

  describe("validation", () => {
    const userData = (bytes) => Buffer.alloc(bytes, "x").toString("base64");

    test.for([
      ["a long token", { ClientToken: "x".repeat(65) }, "InvalidParameterValue"],
      ["a token that is not ASCII", { ClientToken: "é" }, "InvalidParameterValue"],
      ["too much user data", { UserData: userData(16_385) }, "InvalidParameterValue"],
      ["an unknown image", { ImageId: "ami-0123456789abcdef0" }, "InvalidAMIID.NotFound"],
      ["an unknown instance type", { InstanceType: "t3.imaginary" }, "InvalidParameterValue"],
      ["an unknown key pair", { KeyName: "<nobody>" }, "InvalidKeyPair.NotFound"],
      ["an unknown subnet", { SubnetId: "subnet-00000000" }, "InvalidSubnetID.NotFound"],
    ])("refuses %s", async ([, overrides, code]) => {
      await expect(launch(overrides)).rejects.toMatchObject(refusal(code));
      expect(await inMoto()).toEqual([]);
    });

    test("accepts a launch that is exactly at the limits", async () => {
      expect([await launch({ ClientToken: "x".repeat(64), UserData: userData(16_384) })]).toEqual(await inMoto());
    });

    test("allows 200 filter values in a call, and no more", async () => {
      const filter = (Name, length) => ({ Name, Values: Array.from({ length }, (_, index) => `v${index}`) });
      expect(await described({ Filters: [filter("tag:a", 100), filter("tag:b", 100)] })).toEqual([]);
      await expect(described({ Filters: [filter("tag:a", 100), filter("tag:b", 101)] })).rejects.toMatchObject(
        refusal("FilterLimitExceeded"),
      );
    });
  });

  describe("faults", () => {
    const notFound = refusal("InvalidInstanceID.NotFound");

    test("new instances stay hidden until revealed", async () => {
      const old = await launch({ ClientToken: "old" });
      const reveal = aws.hideNewInstances();
      const id = await launch();
      expect(await listed()).toEqual([old]);
      await expect(described({ InstanceIds: [old, id] })).rejects.toMatchObject(notFound);
      await expect(ec2.terminateInstances({ InstanceIds: [id] })).rejects.toMatchObject(notFound);
      expect(await launch()).toBe(id);
      reveal();
      expect(await listed()).toEqual([old, id]);
    });

    test("hiding all instances affects describes only", async () => {
      const id = await launch();
      const reveal = aws.hideAllInstances();
      expect(await listed()).toEqual([]);
      await expect(described({ InstanceIds: [id] })).rejects.toMatchObject(notFound);
      await ec2.terminateInstances({ InstanceIds: [id] });
      expect(await inMoto()).toEqual([]);
      reveal();
      expect(await listed()).toEqual([id]);
    });

    test.for([
      ["before", 0],
      ["after", 1],
    ])("a hold %s moto acts delays that request alone", async ([when, launchedWhileHeld]) => {
      const hold = aws.holdNext("RunInstances", when);
      let answered = false;
      const held = launch().finally(() => (answered = true));
      await hold.reached;
      expect(await listed()).toHaveLength(launchedWhileHeld);
      const overtaking = await launch();
      expect(answered).toBe(false);
      hold.release();
      expect(await held).toBe(overtaking);
    });

    test("a lost reply still launches", async () => {
      aws.loseNextReply("RunInstances");
      await expect(launch()).rejects.toMatchObject({ code: "ECONNRESET" });
      const launched = await inMoto();
      expect([await launch()]).toEqual(launched);
    });

    test("a failure lasts until it is switched off", async () => {
      const recover = aws.fail("RunInstances", {
        code: "InsufficientInstanceCapacity",
        status: 500,
        message: "a & b",
      });
      const failure = { ...refusal("InsufficientInstanceCapacity", 500), message: "a & b" };
      await expect(launch()).rejects.toMatchObject(failure);
      await expect(launch()).rejects.toMatchObject(failure);
      expect(await listed()).toEqual([]);
      recover();
      expect([await launch()]).toEqual(await inMoto());
    });

    test("or for a number of requests", async () => {
      aws.fail("DescribeInstances", { code: "RequestLimitExceeded", status: 503, times: 2 });
      await expect(listed()).rejects.toMatchObject(refusal("RequestLimitExceeded", 503));
      await expect(listed()).rejects.toMatchObject(refusal("RequestLimitExceeded", 503));
      expect(await listed()).toEqual([]);
    });
  });

  test("other services pass through, and fail in their own error format", async () => {
    const sts = new STS(configFor(aws));
    expect((await sts.getCallerIdentity({})).Account).toMatch(/^\d{12}$/);
    aws.fail("GetCallerIdentity", { code: "AccessDenied", status: 403 });
    await expect(sts.getCallerIdentity({})).rejects.toMatchObject(refusal("AccessDenied", 403));
  });

  test("records the client's calls, and not its own look-ups", async () => {
    await launch();
    await listed();
    expect(aws.calls.map(({ action }) => action)).toEqual(["RunInstances", "DescribeInstances"]);
    expect(aws.calls[0].params.get("ClientToken")).toBe(owner);
  });

  test("launches as many as it has capacity for, unless that is less than MinCount", async () => {
    aws.exhaust("t3.small", 2);
    const batch = (MinCount) => ec2.runInstances(request({ MinCount, MaxCount: 3, ClientToken: randomUUID() }));
    await expect(batch(3)).rejects.toMatchObject(refusal("InsufficientInstanceCapacity", 500));
    expect((await batch(1)).Instances.map(({ AmiLaunchIndex }) => AmiLaunchIndex)).toEqual([0, 1]);
    await expect(batch(1)).rejects.toMatchObject(refusal("InsufficientInstanceCapacity", 500));
  });

  test("throttles requests, instances and tags from buckets of their own, on request", async () => {
    const limited = await startStrictAws(moto, { rateLimits: true });
    const client = new EC2(configFor(limited));
    // The buckets refill by this clock.
    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
    onTestFinished(() => (clock.mockRestore(), client.destroy(), limited.stop()));
    limited.exhaust("t3.small");
    const outcome = (call) =>
      call.then(
        () => "ok",
        ({ name }) => (name === "RequestLimitExceeded" ? "throttled" : "ok"),
      );
    const run = (MaxCount) => outcome(client.runInstances(request({ MaxCount, ClientToken: randomUUID() })));
    const outcomes = [];
    for (const count of [900, 101, 97, 1, 1, 1, 1]) outcomes.push(await run(count));
    expect(outcomes).toEqual(["ok", "throttled", "ok", "ok", "ok", "ok", "throttled"]);
    clock.mockReturnValue(performance.now() + 501);
    expect([await run(1), await run(1)]).toEqual(["ok", "throttled"]);

    const tag = () => outcome(client.createTags({ Resources: [network.vpcId], Tags: [{ Key: "a", Value: "b" }] }));
    const tagged = await Promise.all(Array.from({ length: 102 }, tag));
    expect(tagged.filter((one) => one === "throttled")).toHaveLength(2);
  });
});
