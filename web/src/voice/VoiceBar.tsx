import { useEffect } from "preact/hooks";
import { route } from "../state/route";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { capital } from "../ui/format";
import { Sentence } from "../ui/Problem";
import { lines } from "./conversation";
import { endVoice, problem, status } from "./mode";
import { TalkButton } from "./TalkButton";

/** Shows on every other page that voice mode is on. */
export function VoiceBar() {
  // The microphone must not outlast the app, as it would when the device is revoked.
  useEffect(() => endVoice, []);
  if (route.value[0] === "voice") return null;
  const last = lines.value.at(-1);
  const fault = problem.value instanceof Error ? problem.value.message : last?.from === "error" && last.text;
  return (
    <div class="voice-bar" role="group" aria-label="Voice mode">
      {canControl.value && <TalkButton />}
      <a class="grow clip" href="#/voice">
        <strong>Voice</strong> · {status.value}
        {fault && (
          <span class="bad">
            {" "}
            · <Sentence text={capital(fault)} />
          </span>
        )}
      </a>
      <Button look="quiet" onClick={endVoice}>
        End
      </Button>
    </div>
  );
}
