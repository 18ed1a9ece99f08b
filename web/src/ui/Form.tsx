import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { Problem, Sentence } from "./Problem";

export class Entries extends FormData {
  text(name: string) {
    return this.texts(name)[0]?.trim() ?? "";
  }

  texts(name: string) {
    return this.getAll(name).filter((value) => typeof value === "string");
  }

  optional(name: string) {
    return this.text(name) || undefined;
  }
}

interface Props {
  submit: string;
  onSubmit: (entries: Entries) => unknown;
  onCancel?: () => void;
  children: ComponentChildren;
}

export function Form({ submit, onSubmit, onCancel, children }: Props) {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<unknown>(undefined);
  async function send(form: HTMLFormElement) {
    setBusy(true);
    setError(undefined);
    try {
      await onSubmit(new Entries(form));
    } catch (failure) {
      setError(failure);
    }
    setBusy(false);
  }
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (!isBusy) void send(event.currentTarget);
      }}
      onKeyDown={(event) => {
        if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
      }}
    >
      {children}
      <Problem error={error} />
      <div class="cluster end">
        {onCancel && (
          <button type="button" class="button quiet" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button class="button primary" aria-busy={isBusy}>
          {submit}
        </button>
      </div>
    </form>
  );
}

export function Field({ label, help, children }: { label: string; help?: string; children: ComponentChildren }) {
  return (
    <div class="field">
      <label>
        <span>{label}</span>
        {children}
      </label>
      {help && (
        <small>
          <Sentence text={help} />
        </small>
      )}
    </div>
  );
}

export function Check({
  label,
  name,
  value,
  checked,
  onChange,
}: {
  label: string;
  name: string;
  value?: string;
  checked?: boolean;
  onChange?: (isChecked: boolean) => void;
}) {
  return (
    <label class="check">
      <input
        type="checkbox"
        name={name}
        value={value ?? "on"}
        defaultChecked={checked}
        onChange={(event) => onChange?.(event.currentTarget.checked)}
      />
      {label}
    </label>
  );
}

export function Options({ of }: { of: Record<string, string> }) {
  return (
    <>
      {Object.entries(of).map(([value, name]) => (
        <option key={value} value={value}>
          {name}
        </option>
      ))}
    </>
  );
}

/** For a field of commands or paths, which a phone would otherwise correct. */
export const VERBATIM = {
  class: "mono",
  autocapitalize: "off",
  autocorrect: "off",
  autocomplete: "off",
  spellcheck: false,
} as const;

/** A `ref` for a field that takes the focus when it appears. */
export const focused = (element: HTMLElement | null) => element?.focus();
