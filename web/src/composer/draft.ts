import { del, get, set } from "idb-keyval";
import { useEffect, useState } from "preact/hooks";
import { recall, remember } from "../state/stored";

/** What is being written to a thread. Its text and its files both outlive a reload. */
export function useDraft(thread = "new") {
  const key = `draft.${thread}`;
  const [text, setText] = useState(() => recall(key, ""));
  const [files, setFiles] = useState<File[]>([]);
  // Where IndexedDB is forbidden, the files last as long as the page.
  const ignore = () => undefined;
  useEffect(
    () => void get<File[]>(key).then((kept) => kept && setFiles((now) => (now.length ? now : kept)), ignore),
    [key],
  );
  return {
    text,
    files,
    write: (next: string) => {
      setText(next);
      remember(key, next);
    },
    attach: (next: File[]) => {
      setFiles(next);
      (next.length ? set(key, next) : del(key)).catch(ignore);
    },
  };
}
