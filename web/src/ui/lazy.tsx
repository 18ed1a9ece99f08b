import { signal } from "@preact/signals";
import type { FunctionComponent } from "preact";
import { useEffect } from "preact/hooks";
import { attempt } from "./Toasts";

/** A component whose code is fetched when it is first drawn. */
export function lazy<Name extends string>(load: () => Promise<Record<NoInfer<Name>, FunctionComponent>>, name: Name) {
  const loaded = signal<FunctionComponent>();
  async function fetchCode() {
    const module = await load().catch(() => {
      throw new Error("A part of the app could not be loaded. Reload the page.");
    });
    loaded.value = module[name];
  }
  return function Lazy() {
    useEffect(() => void attempt(fetchCode), []);
    const Component = loaded.value;
    return Component ? <Component /> : null;
  };
}
