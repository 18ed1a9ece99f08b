import { Keyboard, Mic, VolumeX } from "lucide-preact";
import { isVoiceOn } from "../state/seat";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Field } from "../ui/Form";
import { Problem } from "../ui/Problem";
import { Segments } from "../ui/Segments";
import { aside, sendText, speech } from "./conversation";
import { manner, problem, startHearing, startVoice, status } from "./mode";
import { hearing } from "./model";
import { TalkButton } from "./TalkButton";
import { voice } from "./voices";

const megabytes = (size: number) => Math.round(size / 1e6);

function typeInstead() {
  const field = (
    <Field label="What you would say">
      <input name="words" autocomplete="off" required />
    </Field>
  );
  openForm("Type it", "Send", field, (entries) => void sendText(entries.text("words")));
}

function Download({ done, total }: { done: number; total?: number | null }) {
  return (
    <div class="download">
      <progress aria-label="Speech model" value={total ? done / total : 0} />
      <span class="dim small">
        {megabytes(done)} {total ? `of ${megabytes(total)} ` : ""}MB, this once
      </span>
    </div>
  );
}

function Guidance() {
  if (hearing.value.state === "downloading") return <Download {...hearing.value} />;
  if (aside.value) return <p class="dim small clip">{aside.value}</p>;
  if (problem.value) return null;
  if (manner.value === "free") return <p class="dim small">Speak, and pause when you are done.</p>;
  return (
    <p class="dim small">
      Hold the button<span class="keyboard">, or the space bar,</span> while you speak.
    </p>
  );
}

function Running() {
  return (
    <>
      {!!problem.value && (
        <div class="cluster nowrap trouble">
          <Problem error={problem.value} />
          <Button onClick={() => void startHearing()}>Try again</Button>
        </div>
      )}
      <div class="voice-state">
        <p class="strong" role="status" aria-live="off">
          {status.value}
        </p>
        {canControl.value && <Guidance />}
      </div>
      <div class="talk-row">
        {canControl.value && <Button icon={Keyboard} label="Type it" onClick={typeInstead} />}
        {canControl.value && <TalkButton hasSpace />}
        <Button
          icon={VolumeX}
          label="Stop speaking"
          disabled={!speech.playing.value}
          onClick={() => speech.dropAll()}
        />
      </div>
    </>
  );
}

function Off() {
  return (
    <>
      <p class="dim small">
        {canControl.value
          ? "What you say becomes text on the machine that runs Segue. The first use downloads the speech model."
          : "This device can only view, so it speaks and does not listen."}
      </p>
      <Button look="primary" icon={Mic} onClick={startVoice}>
        Start voice mode
      </Button>
    </>
  );
}

export function Controls() {
  return (
    <div class="voice-controls">
      {!voice.value && (
        <p class="notice small">
          This browser has no voice of its own, so answers are shown and not spoken. Add one in the system's speech
          settings.
        </p>
      )}
      {isVoiceOn.value ? <Running /> : <Off />}
      {canControl.value && (
        <Segments
          label="How it listens"
          of={{ push: "Push to talk", free: "Hands-free" }}
          value={manner.value}
          onChange={(chosen) => (manner.value = chosen)}
        />
      )}
    </div>
  );
}
