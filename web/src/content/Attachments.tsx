import { Download, Link } from "lucide-preact";
import { request } from "../api/client";
import type { Schemas } from "../api/types";
import { useQuery } from "../state/query";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { bytes } from "../ui/format";
import { dataUrl, save } from "./files";

const fetchBlob = async (path: string) => (await request(path)).blob();

/** A `data:` URL has no origin, so an SVG can do nothing even when it is opened in a tab. */
export const useSource = (path: string) => useQuery(() => fetchBlob(path).then(dataUrl), [path]);

function Preview({ name, path, isImage }: { name: string; path: string; isImage: boolean }) {
  const source = useSource(path).data.value;
  if (!source) return null;
  if (!isImage) return <audio controls src={source} aria-label={name} />;
  return (
    <button class="thumbnail" onClick={() => openDialog(name, <img class="enlarged" src={source} alt={name} />)}>
      <img src={source} alt={name} />
    </button>
  );
}

function Attachment({ name, path, mimeType, bytes: size }: Schemas["Attachment"]) {
  if (!path)
    return (
      <span class="chip">
        <Link />
        {name}
      </span>
    );
  const family = mimeType?.split("/")[0];
  return (
    <div class="attachment">
      {(family === "image" || family === "audio") && <Preview name={name} path={path} isImage={family === "image"} />}
      <Button look="quiet" icon={Download} onClick={async () => save(await fetchBlob(path), name)}>
        <span class="clip">{name}</span>
        <span class="dim">{bytes(size)}</span>
      </Button>
    </div>
  );
}

export function Attachments({ of }: { of: Schemas["Attachment"][] }) {
  return of.length ? (
    <div class="attachments">
      {of.map((one) => (
        <Attachment key={one.path ?? one.name} {...one} />
      ))}
    </div>
  ) : null;
}
