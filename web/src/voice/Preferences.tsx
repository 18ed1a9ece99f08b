import { Field, Options } from "../ui/Form";
import { wakePhrase } from "./conversation";
import { chosenVoice, voice, voices } from "./voices";

export function Preferences() {
  const names = Object.fromEntries(voices.value.map(({ voiceURI, name, lang }) => [voiceURI, `${name} (${lang})`]));
  return (
    <div class="stack">
      <Field label="Wake phrase" help="If you give one, hands-free ignores whatever does not begin with it.">
        <input
          placeholder="Hey Segue"
          autocomplete="off"
          value={wakePhrase.value}
          onInput={(event) => (wakePhrase.value = event.currentTarget.value)}
        />
      </Field>
      {voice.value && (
        <Field label="Voice" help="Only this device's own voices are offered, so the text goes to no vendor.">
          <select value={voice.value.voiceURI} onChange={(event) => (chosenVoice.value = event.currentTarget.value)}>
            <Options of={names} />
          </select>
        </Field>
      )}
    </div>
  );
}
