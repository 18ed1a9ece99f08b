import { useEffect, useState } from "preact/hooks";

const READING_MS = 700;

/** False at first, and while someone types, so that a key or a click meant for something else answers nothing. */
export function useIsReadable(id: string) {
  const [readable, setReadable] = useState("");
  useEffect(() => {
    const ended = new AbortController();
    let timer = setTimeout(() => setReadable(id), READING_MS);
    function waitAgain(event: KeyboardEvent) {
      if (
        event.defaultPrevented ||
        event.key.length > 1 ||
        (event.target as Element).closest("button, input, textarea")
      )
        return;
      setReadable("");
      clearTimeout(timer);
      timer = setTimeout(() => setReadable(id), READING_MS);
    }
    // After the shortcuts have had their turn.
    const onKey = (event: KeyboardEvent) => setTimeout(() => waitAgain(event));
    window.addEventListener("keydown", onKey, ended);
    return () => {
      ended.abort();
      clearTimeout(timer);
    };
  }, [id]);
  return readable === id;
}
