import { ApiError } from "../api/client";
import { capital } from "./format";

/** The daemon's sentences, in which backticks mark code. */
export function Sentence({ text }: { text: string }) {
  return <>{text.split("`").map((part, at) => (at % 2 ? <code>{part}</code> : part))}</>;
}

export function Problem({ error }: { error: unknown }) {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <p>
        <Sentence text={capital(error instanceof Error ? error.message : "something went wrong")} />
      </p>
      {error instanceof ApiError && error.hint && (
        <p class="hint">
          <Sentence text={error.hint} />
        </p>
      )}
    </div>
  );
}
