import { Bot, Inbox, MessagesSquare, Mic, Settings, Workflow } from "lucide-preact";
import { inbox } from "../state/lists";
import { route } from "../state/route";
import { isNarrow } from "../state/screen";

const PLACES = [
  { path: "", name: "Threads", Icon: MessagesSquare },
  { path: "inbox", name: "Inbox", Icon: Inbox },
  { path: "voice", name: "Voice", Icon: Mic },
  { path: "jobs", name: "Jobs", Icon: Workflow },
  { path: "agents", name: "Agents", Icon: Bot },
  { path: "settings", name: "Settings", Icon: Settings },
];

export function Places() {
  const waiting = inbox.data.value?.length ?? 0;
  const [place = ""] = route.value;
  const current = place === "start" ? "jobs" : place;
  return (
    <nav class="places" aria-label="Places">
      {PLACES.filter(({ path }) => path || isNarrow.value).map(({ path, name, Icon }) => (
        <a key={path} href={`#/${path}`} aria-current={current === path ? "page" : undefined}>
          <Icon />
          {name}
          {path === "inbox" && waiting > 0 && <span class="count">{waiting}</span>}
        </a>
      ))}
    </nav>
  );
}
