import { del, get, set } from "idb-keyval";
import { useEffect, useRef, useState } from "preact/hooks";
import { recall, remember } from "../state/stored";

/** What is being written to a thread. Its text and its files both outlive a reload. */
export function useDraft(thread = "new") {
  const key = `draft.${thread}`;
  const [text, setText] = useState(() => recall(key, ""));
  const [files, setFiles] = useState<File[]>([]);
  const latest = useRef({ text, files });
  latest.current = { text, files };
  // Where IndexedDB is forbidden, the files last as long as the page.
  const ignore = () => undefined;
  useEffect(
    () => void get<File[]>(key).then((kept) => kept && setFiles((now) => (now.length ? now : kept)), ignore),
    [key],
  );
  function write(next: string) {
    setText(next);
    remember(key, next);
    remember(`${key}.id`, null);
  }
  function attach(next: File[]) {
    setFiles(next);
    (next.length ? set(key, next) : del(key)).catch(ignore);
    remember(`${key}.id`, null);
  }
  return {
    text,
    files,
    write,
    attach,
    /** It stays until the draft changes, so that sending it again after a lost reply starts no second turn. */
    commandId: () => {
      const id = recall<string>(`${key}.id`, crypto.randomUUID());
      remember(`${key}.id`, id);
      return id;
    },
    /** What was typed or attached since this draft was sent stays. */
    clearSent: () => {
      write(latest.current.text.replace(text, ""));
      attach(latest.current.files.filter((file) => !files.includes(file)));
    },
  };
}
