import type { ComponentChildren } from "preact";

/** A row of a list: a name over a dim line, and then its controls. */
export function Setting({ name, about, children }: { name: string; about?: string; children?: ComponentChildren }) {
  return (
    <li aria-label={name}>
      <div class="grow">
        <p>{name}</p>
        {about && <p class="dim small">{about}</p>}
      </div>
      {children}
    </li>
  );
}
