import { Compass, WifiOff } from "lucide-preact";
import { useEffect, useErrorBoundary, useLayoutEffect } from "preact/hooks";
import { Agents } from "../agents/Agents";
import { AgentDetail } from "../agents/AgentDetail";
import { Inbox } from "../asks/Inbox";
import { JobPage } from "../jobs/JobPage";
import { Jobs } from "../jobs/Jobs";
import { NewJob } from "../jobs/NewJob";
import { Settings } from "../settings/Settings";
import { connect, isOffline, transcript } from "../state/connection";
import { shown } from "../state/deliveries";
import { inbox } from "../state/lists";
import { route } from "../state/route";
import { isNarrow } from "../state/screen";
import { isScreenMode, isVoiceOn } from "../state/seat";
import { Adopt } from "../thread/Adopt";
import { NewThread } from "../thread/NewThread";
import { ThreadPage } from "../thread/ThreadPage";
import { Dialogs } from "../ui/Dialog";
import { lazy } from "../ui/lazy";
import { Empty, Page } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { Toasts } from "../ui/Toasts";
import { Places } from "./Places";
import { useShortcuts } from "./shortcuts";
import { Sidebar } from "./Sidebar";

const voice = () => import("../voice/voice");
const deliveries = () => import("../deliveries/deliveries");
const VoicePage = lazy(voice, "VoicePage");
const VoiceBar = lazy(voice, "VoiceBar");
const ScreenMode = lazy(deliveries, "ScreenMode");
const Cards = lazy(deliveries, "Cards");

function Screen() {
  const [error] = useErrorBoundary() as [unknown, unknown];
  const [place, id] = route.value;
  if (error)
    return (
      <Page title="This page failed" back="#/">
        <Problem error={error} />
      </Page>
    );
  if (transcript.value) return <ThreadPage transcript={transcript.value} />;
  switch (place) {
    case undefined:
      return isNarrow.value ? <Sidebar /> : <NewThread />;
    case "new":
      return <NewThread />;
    case "adopt":
      return <Adopt />;
    case "inbox":
      return <Inbox />;
    case "start":
      return <NewJob kind={id} />;
    case "jobs":
      return id ? <JobPage id={id} /> : <Jobs />;
    case "agents":
      return id ? <AgentDetail id={id} /> : <Agents />;
    case "voice":
      return <VoicePage />;
    case "screen":
      return <ScreenMode />;
    case "settings":
      return <Settings tab={id} />;
    default:
      return (
        <Page title="Not found" back="#/">
          <Empty icon={Compass} title="There is no such page" />
        </Page>
      );
  }
}

function WindowTitle() {
  const waiting = inbox.data.value?.length;
  useEffect(() => void (document.title = waiting ? `(${waiting}) Segue` : "Segue"), [waiting]);
  return null;
}

export function Shell() {
  useLayoutEffect(connect, []);
  useShortcuts();
  return (
    <div class="shell">
      {!isNarrow.value && !isScreenMode.value && (
        <aside class="sidebar" aria-label="Sidebar">
          <Sidebar />
        </aside>
      )}
      <main>
        {isOffline.value && (
          <p class="offline" role="status">
            <WifiOff />
            Reconnecting. What you see may be out of date.
          </p>
        )}
        {isVoiceOn.value && <VoiceBar />}
        <Screen key={route.value.slice(0, 2).join()} />
      </main>
      {isNarrow.value && !transcript.value && !isScreenMode.value && <Places />}
      {shown.value.length > 0 && !isScreenMode.value && <Cards />}
      <WindowTitle />
      <Dialogs />
      <Toasts />
    </div>
  );
}
