import { defineProvider } from "@ironherd/core";

export default defineProvider({ name: "baremetal", description: "No kinds yet.", kinds: [] });
