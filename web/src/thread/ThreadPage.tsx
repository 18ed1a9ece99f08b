import { Ellipsis, FileDiff } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { ApiError, get } from "../api/client";
import type { Thread } from "../api/types";
import { WaitingAsk } from "../asks/AskCard";
import { Composer } from "../composer/Composer";
import { Queue } from "../composer/Queue";
import { useActions } from "../state/actions";
import { threads } from "../state/lists";
import { useLive } from "../state/query";
import { go, linkTo, redirect, route } from "../state/route";
import { useSeen } from "../state/seen";
import { canControl } from "../state/session";
import type { Transcript } from "../state/transcript";
import { Button } from "../ui/Button";
import { dotted, shortPath } from "../ui/format";
import { Header, Loaded, Page } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { Changes } from "./Changes";
import { Gauges } from "./Gauges";
import { openMenu, threadActions } from "./manage";
import { Rows } from "./Rows";

function Conversation({ thread, transcript }: { thread: Thread; transcript: Transcript }) {
  const [, , panel, turn] = route.value;
  const toggleChanges = () => go(panel ? linkTo(thread) : `${linkTo(thread)}/changes`);
  const actions = canControl.value ? threadActions(thread) : [];
  useActions([{ title: "Show or hide the changes", key: "v", run: toggleChanges }, ...actions]);
  useSeen(thread.id);
  const tools = (
    <>
      {thread.job && (
        <a class="button quiet" href={`#/jobs/${thread.job}`}>
          Its job
        </a>
      )}
      <Button look="quiet" icon={FileDiff} label="Changes" onClick={toggleChanges}>
        <span class="roomy">Changes</span>
      </Button>
      {canControl.value && (
        <Button look="quiet" icon={Ellipsis} label="Thread actions" onClick={() => openMenu("This thread", actions)} />
      )}
    </>
  );
  return (
    <div class={`split ${panel ? "has-panel" : ""}`}>
      <div class="pane conversation">
        <Header
          title={thread.name ?? thread.title}
          subtitle={dotted(shortPath(thread.project), thread.worktree && "in a worktree")}
          back="#/"
          tools={tools}
        />
        <Rows transcript={transcript} thread={thread} />
        <div class="dock">
          <WaitingAsk thread={thread.id} />
          {thread.queued > 0 && <Queue thread={thread.id} />}
          {canControl.value && <Composer thread={thread} cwd={thread.cwd} />}
          <Gauges thread={thread} transcript={transcript} />
        </div>
      </div>
      {panel && <Changes thread={thread} turn={Number(turn) || undefined} />}
    </div>
  );
}

export function ThreadPage({ transcript }: { transcript: Transcript }) {
  const query = useLive(() => get("/api/thread", { thread: transcript.thread }), [transcript]);
  const thread = query.data.value ?? threads.data.value?.find(({ id }) => id === transcript.thread);
  const error = query.error.value;
  useEffect(() => {
    if (thread?.kind) redirect(linkTo(thread));
  }, [thread?.kind]);
  if (error instanceof ApiError && error.status === 404)
    return (
      <Page title="Not found" back="#/">
        <Problem error={error} />
      </Page>
    );
  if (!thread || thread.kind)
    return (
      <Page title="Thread" back="#/">
        <Loaded query={query}>{() => null}</Loaded>
      </Page>
    );
  return <Conversation thread={thread} transcript={transcript} />;
}
