import { Copy } from "lucide-preact";
import { Button } from "./Button";
import { copy } from "./Toasts";

export function Copyable({ text }: { text: string }) {
  return (
    <div class="copyable">
      <code class="grow">{text}</code>
      <Button look="quiet" icon={Copy} label="Copy" onClick={() => copy(text)} />
    </div>
  );
}
