import { batch, signal, type Signal } from "@preact/signals";
import { get } from "../api/client";
import type { Item, ItemOf, Schemas } from "../api/types";

export type Row = Signal<Item>;

/** Frames are gathered for this long, so that a fast agent costs no more than a slow one. */
const GATHER_MS = 30;

/** A thread's items. Each is a signal of its own, so a chunk redraws one row. */
export class Transcript {
  readonly rows = signal<Row[]>();
  readonly context = signal<ItemOf<"context">>();
  readonly before = signal<number | null>(null);
  private byId = new Map<string, Row>();
  private pending: Schemas["Frame"][] = [];
  private isReordered = false;

  constructor(readonly thread: string) {}

  receive(frame: Schemas["Frame"]) {
    if (this.pending.push(frame) === 1) setTimeout(() => this.flush(), GATHER_MS);
    if (frame.type === "page") this.flush();
  }

  async loadOlder() {
    const [before, known] = [this.before.peek(), this.byId];
    if (before === null) return;
    const page = await get("/api/items", { thread: this.thread, before });
    if (known !== this.byId || before !== this.before.peek()) return;
    batch(() => {
      this.byId = new Map();
      for (const item of page.items) {
        if (item.kind === "context") this.context.value ??= item;
        else this.put(item);
      }
      for (const [id, row] of known) if (!this.byId.has(id)) this.byId.set(id, row);
      this.before.value = page.before;
      this.reorder();
    });
  }

  private flush() {
    batch(() => {
      for (const frame of this.pending.splice(0)) this.apply(frame);
      if (this.isReordered) this.reorder();
    });
  }

  private apply(frame: Schemas["Frame"]) {
    if (frame.type === "page") {
      this.byId = new Map();
      this.before.value = frame.before;
      this.isReordered = true;
      for (const item of frame.items) this.put(item);
    } else if (frame.type === "item") {
      this.put(frame.item);
    } else if (frame.type === "append") {
      const row = this.byId.get(frame.id);
      const item = row?.peek();
      if (row && item && "text" in item) row.value = { ...item, text: item.text + frame.text };
    }
  }

  private put(item: Item) {
    if (item.kind === "context") return void (this.context.value = item);
    const row = this.byId.get(item.id);
    if (row?.peek().at === item.at) return void (row.value = item);
    // One that has moved counts as newly arrived.
    this.byId.delete(item.id);
    this.byId.set(item.id, signal(item));
    this.isReordered = true;
  }

  private reorder() {
    this.rows.value = [...this.byId.values()].sort((one, other) => one.peek().at - other.peek().at);
    this.isReordered = false;
  }
}
