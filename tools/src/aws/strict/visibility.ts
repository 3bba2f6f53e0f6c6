/** Which instances have not yet propagated. Hidings may overlap, and each ends on its own. */
export class Visibility {
  readonly #newInstances = new Set<Set<string>>();
  readonly #blackouts = new Set<symbol>();

  hideNew(): () => void {
    const launched = new Set<string>();
    this.#newInstances.add(launched);
    return () => void this.#newInstances.delete(launched);
  }

  hideAll(): () => void {
    const blackout = Symbol();
    this.#blackouts.add(blackout);
    return () => void this.#blackouts.delete(blackout);
  }

  noteLaunch(id: string): void {
    for (const launched of this.#newInstances) launched.add(id);
  }

  hiddenFromWrites(id: string): boolean {
    return [...this.#newInstances].some((launched) => launched.has(id));
  }

  hiddenFromReads(id: string): boolean {
    return this.#blackouts.size > 0 || this.hiddenFromWrites(id);
  }

  get hidesAnything(): boolean {
    return this.#blackouts.size + this.#newInstances.size > 0;
  }
}
