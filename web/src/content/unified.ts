export interface Line {
  kind: "added" | "removed" | "same" | "hunk" | "remark";
  text: string;
  /** In the new file, or for a removed line, in the old. */
  number?: number;
}

export interface FilePatch {
  path: string;
  lines: Line[];
}

const pathIn = (header: string) =>
  header
    .slice(4)
    .replace(/\t.*/, "")
    .replace(/^"?[ab]\/|"$/g, "");

/** Reads a unified diff. Unlike `git apply`, it takes one that is cut short, as a tool call's may be. */
export function parsePatch(patch: string) {
  const files: FilePatch[] = [];
  let file: FilePatch | undefined;
  let [oldAt, newAt, oldLeft, newLeft] = [0, 0, 0, 0];
  const begin = (path: string) => files[files.push({ path, lines: [] }) - 1] as FilePatch;
  for (const text of patch.replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(text);
    if (hunk) {
      [oldAt, oldLeft, newAt, newLeft] = [Number(hunk[1]), Number(hunk[2] ?? 1), Number(hunk[3]), Number(hunk[4] ?? 1)];
      (file ??= begin("")).lines.push({ kind: "hunk", text });
    } else if (file && (oldLeft > 0 || newLeft > 0) && /^[-+ ]/.test(text)) {
      const kind = text[0] === "+" ? "added" : text[0] === "-" ? "removed" : "same";
      file.lines.push({ kind, text: text.slice(1), number: kind === "removed" ? oldAt : newAt });
      if (kind !== "added") [oldAt, oldLeft] = [oldAt + 1, oldLeft - 1];
      if (kind !== "removed") [newAt, newLeft] = [newAt + 1, newLeft - 1];
    } else if (text.startsWith("diff --git ")) {
      file = begin(/ "?b\/(.*?)"?$/.exec(text)?.[1] ?? "");
    } else if (/^(---|\+\+\+) /.test(text)) {
      if (!file || (text.startsWith("-") && file.lines.some(({ kind }) => kind === "hunk"))) file = begin("");
      if (pathIn(text) !== "/dev/null") file.path = pathIn(text);
    } else if (text === "GIT binary patch") {
      file?.lines.push({ kind: "remark", text: "A binary file" });
    } else if (file?.lines.at(-1)?.text !== "A binary file" && !/^(index |new file |similarity |$)/.test(text)) {
      (file ??= begin("")).lines.push({ kind: "remark", text });
    }
  }
  return files;
}
