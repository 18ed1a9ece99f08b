import type { LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { keyLabel } from "../state/actions";
import { attempt } from "./Toasts";

interface Props {
  onClick: () => unknown;
  look?: "primary" | "quiet" | "danger";
  icon?: LucideIcon;
  /** The name of a button that shows only its icon. */
  label?: string;
  shortcut?: string;
  disabled?: boolean;
  children?: ComponentChildren;
}

export const Key = ({ name }: { name: string }) => <kbd aria-hidden="true">{keyLabel(name)}</kbd>;

/** It takes no second click while its work is under way, and reports a failure. */
export function Button({ onClick, look, icon: Icon, label, shortcut, disabled, children }: Props) {
  const [isBusy, setBusy] = useState(false);
  function click() {
    if (isBusy) return;
    setBusy(true);
    void attempt(onClick).then(() => setBusy(false));
  }
  return (
    <button
      type="button"
      class={`button ${look ?? ""} ${children ? "" : "icon"}`}
      aria-label={label}
      title={label}
      aria-busy={isBusy}
      disabled={disabled}
      onClick={click}
    >
      {Icon && <Icon />}
      {children}
      {shortcut && <Key name={shortcut} />}
    </button>
  );
}
