export * from "./deprecated.ts";
export * from "./engine.ts";
export * from "./provider.ts";
