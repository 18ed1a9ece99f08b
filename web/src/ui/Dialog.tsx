import { signal } from "@preact/signals";
import { X } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Button } from "./Button";
import { Form, type Entries } from "./Form";

interface Shown {
  title: string;
  content: ComponentChildren;
}

const shown = signal<Shown>();

export const openDialog = (title: string, content: ComponentChildren) => void (shown.value = { title, content });
export const closeDialog = () => void (shown.value = undefined);

/** A dialog that closes once its form has been taken, unless that has opened another. */
export function openForm(
  title: string,
  submit: string,
  fields: ComponentChildren,
  onSubmit: (entries: Entries) => unknown,
) {
  async function finish(entries: Entries) {
    const own = shown.peek();
    await onSubmit(entries);
    if (shown.peek() === own) closeDialog();
  }
  openDialog(
    title,
    <Form submit={submit} onSubmit={finish} onCancel={closeDialog}>
      {fields}
    </Form>,
  );
}

function Dialog({ title, content }: Shown) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    element?.querySelector<HTMLElement>("input, textarea, select, .primary")?.focus();
    // Closing it, and not only removing it, gives the focus back.
    return () => element?.close();
  }, []);
  return (
    <dialog
      ref={dialog}
      aria-label={title}
      onCancel={closeDialog}
      onMouseDown={(event) => event.target === dialog.current && closeDialog()}
    >
      <header>
        <h2>{title}</h2>
        <Button look="quiet" icon={X} label="Close" onClick={closeDialog} />
      </header>
      <div class="dialog-body">{content}</div>
    </dialog>
  );
}

export const Dialogs = () => (shown.value ? <Dialog key={shown.value} {...shown.value} /> : null);
