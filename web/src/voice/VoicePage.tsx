import { CircleHelp, MessagesSquare, SlidersHorizontal } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { get } from "../api/client";
import { threads } from "../state/lists";
import { useLive } from "../state/query";
import { linkTo } from "../state/route";
import { isVoiceOn } from "../state/seat";
import { canControl } from "../state/session";
import { project } from "../thread/ProjectField";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { baseName, dotted } from "../ui/format";
import { Header } from "../ui/Page";
import { stateOf, StatusIcon } from "../ui/Status";
import { Controls } from "./Controls";
import { inHand } from "./conversation";
import { Exchange } from "./Exchange";
import { endVoice } from "./mode";
import { Phrases } from "./Phrases";
import { Preferences } from "./Preferences";

function InHand() {
  // A prompt from any other device changes it too.
  const attention = useLive(() => get("/api/attention"), []);
  useEffect(attention.reload, [inHand.value]);
  if (!attention.data.value) return <p class="in-hand" />;
  const id = attention.data.value.thread;
  const thread = threads.data.value?.find((one) => one.id === id);
  if (!id)
    return (
      <p class="in-hand dim">
        <MessagesSquare />
        <span class="clip">A prompt starts a thread in {baseName(inHand.value?.project ?? project())}</span>
      </p>
    );
  return (
    <p class="in-hand">
      {thread && <StatusIcon state={stateOf(thread)} />}
      <a class="clip" href={thread ? linkTo(thread) : `#/threads/${id}`}>
        {thread ? (thread.name ?? thread.title) : "The thread in hand"}
      </a>
      {thread && <span class="dim small">{dotted(baseName(thread.project), thread.agent)}</span>}
    </p>
  );
}

export function VoicePage() {
  const tools = (
    <>
      <Button
        look="quiet"
        icon={CircleHelp}
        label="What you can say"
        onClick={() => openDialog("What you can say", <Phrases />)}
      />
      <Button
        look="quiet"
        icon={SlidersHorizontal}
        label="Voice settings"
        onClick={() => openDialog("Voice settings", <Preferences />)}
      />
      {isVoiceOn.value && <Button onClick={endVoice}>End</Button>}
    </>
  );
  return (
    <div class="pane">
      <Header title="Voice" tools={tools} />
      {canControl.value && <InHand />}
      <Exchange />
      <Controls />
    </div>
  );
}
