import { DOMParser, XMLSerializer, type Element } from "@xmldom/xmldom";

export function parseXml(content: Buffer): Element {
  const root = new DOMParser().parseFromString(content.toString(), "text/xml").documentElement;
  if (!root) throw new Error("The reply is not an XML document");
  return root;
}

export function serializeXml(root: Element): Buffer {
  return Buffer.from(new XMLSerializer().serializeToString(root));
}

/** The elements at a path such as "instancesSet/item". */
export function select(parent: Element, path: string): Element[] {
  const step = (level: Element[], name: string) =>
    level.flatMap((element) => [...element.children].filter(({ tagName }) => tagName === name));
  return path.split("/").reduce(step, [parent]);
}

export function textAt(parent: Element, path: string): string {
  return select(parent, path)[0]?.textContent ?? "";
}

export function remove(element: Element): void {
  element.parentNode?.removeChild(element);
}

export function escapeXml(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
