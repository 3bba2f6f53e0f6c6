import type { Check } from "@ironherd/core/provider";
import { printable } from "./data.ts";

const RESULT_LABELS = { ok: "ok     ", warning: "warning", failed: "FAILED " };

export const renderCheck = ({ result, subject, message }: Check) =>
  `${RESULT_LABELS[result]}  ${printable(`${subject}: ${message}`)}`;
