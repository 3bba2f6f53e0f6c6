import { defineProvider } from "@ironherd/core";

export default defineProvider({ name: "openstack", description: "No kinds yet.", kinds: [] });
