import { Paperclip, X } from "lucide-preact";
import { useRef } from "preact/hooks";
import type { Agent } from "../api/types";
import { dataUrl } from "../content/files";
import { useQuery } from "../state/query";
import { Button } from "../ui/Button";

function getsOnlyLink(agent: Agent | undefined, { type }: File) {
  const can = agent?.capabilities;
  return (type.startsWith("image/") && can?.image === false) || (type.startsWith("audio/") && can?.audio === false);
}

function Thumbnail({ file }: { file: File }) {
  const source = useQuery(() => dataUrl(file), [file]).data.value;
  return source ? <img src={source} alt="" /> : null;
}

export function Files({ files, agent, onChange }: { files: File[]; agent?: Agent; onChange: (files: File[]) => void }) {
  if (!files.length) return null;
  return (
    <ul class="cluster files" aria-label="Attachments">
      {files.map((file, at) => (
        <li key={at} class="chip">
          {file.type.startsWith("image/") && <Thumbnail file={file} />}
          <span class="clip">{file.name}</span>
          {getsOnlyLink(agent, file) && <span class="warn">as a link</span>}
          <Button
            look="quiet"
            icon={X}
            label={`Remove ${file.name}`}
            onClick={() => onChange(files.filter((other) => other !== file))}
          />
        </li>
      ))}
    </ul>
  );
}

export function AttachButton({ agent, onPick }: { agent?: Agent; onPick: (files: FileList | null) => void }) {
  const input = useRef<HTMLInputElement>(null);
  const kinds = [agent?.capabilities.image && "images", agent?.capabilities.audio && "audio", "files"].filter(
    (kind) => typeof kind === "string",
  );
  return (
    <>
      <Button
        look="quiet"
        icon={Paperclip}
        label={`Attach ${new Intl.ListFormat("en", { type: "disjunction" }).format(kinds)}`}
        onClick={() => input.current?.click()}
      />
      <input
        type="file"
        multiple
        hidden
        ref={input}
        onChange={({ currentTarget }) => {
          onPick(currentTarget.files);
          currentTarget.value = "";
        }}
      />
    </>
  );
}
