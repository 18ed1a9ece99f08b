import { pair, sessionError } from "../state/session";
import { Field, focused, Form, VERBATIM, type Entries } from "../ui/Form";
import { Problem } from "../ui/Problem";

function submit(entries: Entries) {
  sessionError.value = undefined;
  return pair(entries.text("code"));
}

export function Pairing() {
  return (
    <main class="gate">
      <img src="/icon.svg" alt="" />
      <h1>Pair this device</h1>
      <p class="dim">
        Run <code>segue pair</code> on your computer, or open Settings on a device that is paired, and enter the code.
      </p>
      <Problem error={sessionError.value} />
      <Form submit="Pair" onSubmit={submit}>
        <Field label="Pairing code">
          <input
            name="code"
            {...VERBATIM}
            autocapitalize="characters"
            placeholder="XXXXX-XXXXX"
            required
            ref={focused}
          />
        </Field>
      </Form>
    </main>
  );
}
