import { post } from "../api/client";
import type { Schemas } from "../api/types";
import { Copyable } from "../ui/Copyable";
import { openDialog, openForm } from "../ui/Dialog";
import { Field, Options } from "../ui/Form";
import { clock } from "../ui/format";

export const ACCESS = { control: "Full control", view: "View only" };

/** The blank border that a scanner needs, in modules. */
const MARGIN = 4;

function Qr({ rows }: { rows: string[] }) {
  const size = rows.length + 2 * MARGIN;
  const squares = rows.flatMap((row, y) =>
    [...row].map((bit, x) => (bit === "1" ? `M${x + MARGIN} ${y + MARGIN}h1v1h-1z` : "")),
  );
  return (
    <svg class="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label="QR code">
      <path d={squares.join("")} />
    </svg>
  );
}

function Invitation({ code, expires, url, qr }: Schemas["Invitation"]) {
  return (
    <div class="stack">
      {url ? (
        <>
          <Qr rows={qr} />
          <p>
            Scan this, or open <code>{new URL(url).origin}</code> and enter the code.
          </p>
        </>
      ) : (
        <p>
          Enter this code in the other browser. Nothing is listening that a phone could reach: for that, run{" "}
          <code>segue pair</code>.
        </p>
      )}
      <Copyable text={code} />
      <p class="dim small">It works once, until {clock(expires)}.</p>
    </div>
  );
}

export function openInvitation() {
  const field = (
    <Field label="Access" help="With control, a device can run any command as you.">
      <select name="access">
        <Options of={ACCESS} />
      </select>
    </Field>
  );
  openForm("Pair a device", "Show the code", field, async (entries) => {
    const invitation = await post<Schemas["Invitation"]>("/api/invitations", { access: entries.text("access") });
    openDialog("Pair a device", <Invitation {...invitation} />);
  });
}
