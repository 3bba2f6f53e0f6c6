import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** Each has an npm script. `npm test` needs no root, and leaves out what takes minutes to install or to run. */
const SUITES = {
  test: { include: ["packages/*/test/**/*.test.ts", "tools/test/labs/**/*.test.ts"] },
  e2e: { include: ["tools/test/e2e/**/*.test.ts"] },
  promises: { include: ["tools/test/promises/**/*.test.ts"] },
  openstack: {
    include: ["tools/test/openstack/**/*.test.ts"],
    globalSetup: ["tools/src/services/global-setup.ts", "tools/src/openstack/global-setup.ts"],
  },
  // One file at a time, since each fills the lab and expects to leave it empty.
  clusters: { include: ["tools/test/clusters/**/*.test.ts"], globalSetup: [], fileParallelism: false },
  release: { include: ["tools/test/release/**/*.test.ts"] },
};

export default defineConfig(({ mode }) => ({
  resolve: {
    alias: {
      "@ironherd/core/testing": source("packages/core/src/testing/index.ts"),
      "@ironherd/core/engine": source("packages/core/src/engine.ts"),
      "@ironherd/core/provider": source("packages/core/src/provider.ts"),
      "@ironherd/core/pki": source("packages/core/src/pki.ts"),
      "@ironherd/core": source("packages/core/src/index.ts"),
      "@ironherd/provider-aws": source("packages/provider-aws/src/index.ts"),
      "@ironherd/provider-kubeadm": source("packages/provider-kubeadm/src/index.ts"),
      "@ironherd/provider-openstack": source("packages/provider-openstack/src/index.ts"),
      "@ironherd/provider-baremetal": source("packages/provider-baremetal/src/index.ts"),
      "@ironherd/tools": source("tools/src/index.ts"),
    },
  },
  test: {
    globalSetup: ["tools/src/services/global-setup.ts"],
    ...SUITES[mode as keyof typeof SUITES],
    env: { AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" },
    // Much of an end-to-end test is waiting, so even two cores carry two files.
    maxWorkers: 2,
    testTimeout: 180_000,
    hookTimeout: 180_000,
    expect: { requireAssertions: true, poll: { timeout: 60_000, interval: 20 } },
  },
}));
