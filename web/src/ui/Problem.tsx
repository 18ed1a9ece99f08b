import { ApiError } from "../api/client";
import { capital, messageOf } from "./format";
import { advice, reason } from "./wording";

/** The daemon's sentences, in which backticks mark code. */
export function Sentence({ text }: { text: string }) {
  return <>{text.split("`").map((part, at) => (at % 2 ? <code>{part}</code> : part))}</>;
}

export function Hint({ text }: { text?: string | null }) {
  const said = text && advice(text);
  return said ? (
    <p class="hint">
      <Sentence text={said} />
    </p>
  ) : null;
}

export function Problem({ error }: { error: unknown }) {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <p>
        <Sentence text={capital(reason(messageOf(error)))} />
      </p>
      {error instanceof ApiError && <Hint text={error.hint} />}
    </div>
  );
}
