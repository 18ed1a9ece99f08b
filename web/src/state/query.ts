import { signal } from "@preact/signals";
import { useEffect, useMemo } from "preact/hooks";

const PAUSE_MS = 150;

/** Goes up whenever the daemon's lists may have changed. */
const revision = signal(0);
export const refresh = () => void (revision.value = revision.peek() + 1);

/** Something fetched, which stays on screen while it is fetched again. */
export class Query<Data> {
  readonly data = signal<Data>();
  readonly error = signal<unknown>();
  private isLoading = false;
  private isStale = false;

  constructor(private readonly load: () => Promise<Data>) {}

  /** A burst of calls comes to one request now and one after it. */
  readonly reload = () => {
    this.isStale = true;
    if (!this.isLoading) void this.drain();
  };

  /** Loads now and after every change, until the function that it returns is called. */
  keepFresh() {
    return revision.subscribe(this.reload);
  }

  private async drain() {
    this.isLoading = true;
    while (this.isStale) {
      this.isStale = false;
      try {
        this.data.value = await this.load();
        this.error.value = undefined;
      } catch (error) {
        this.error.value = error;
      }
      if (this.isStale) await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
    }
    this.isLoading = false;
  }
}

export function useLive<Data>(load: () => Promise<Data>, inputs: unknown[]) {
  const query = useMemo(() => new Query(load), inputs);
  useEffect(() => query.keepFresh(), [query]);
  return query;
}

/** For what is costly to fetch: it loads again only when `version` changes. */
export function useQuery<Data>(load: () => Promise<Data>, inputs: unknown[], version?: unknown) {
  const query = useMemo(() => new Query(load), inputs);
  useEffect(query.reload, [query, version]);
  return query;
}
