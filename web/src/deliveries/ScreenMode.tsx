import { Maximize, MonitorSmartphone, X } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { keepAwake } from "../state/awake";
import { dismiss, shown, type Shown } from "../state/deliveries";
import { about } from "../state/session";
import { Button } from "../ui/Button";
import { words } from "../ui/format";
import { Empty } from "../ui/Page";
import { Content, ICONS } from "./Content";
import { current } from "./current";

const MOST_OFFERED = 6;

const toggleFullScreen = () =>
  document.fullscreenElement ? document.exitFullscreen() : document.documentElement.requestFullscreen();

/** What was seen here is not to come back as cards, and no other page has a way out of full screen. */
function leave() {
  shown.value = [];
  if (document.fullscreenElement) void document.exitFullscreen();
}

function Earlier({ all, front, choose }: { all: Shown[]; front?: Shown; choose: (one: Shown) => void }) {
  return (
    <div class="grow earlier" role="group" aria-label="Shown earlier">
      {all.map((one) => {
        const Icon = ICONS[one.kind];
        return (
          <button
            key={one.id}
            class="button quiet"
            title={one.card?.title}
            aria-pressed={one === front}
            onClick={() => choose(one)}
          >
            <Icon />
            {words(one.kind)}
          </button>
        );
      })}
    </div>
  );
}

export function ScreenMode() {
  useEffect(keepAwake, []);
  const all = current.value.slice(0, MOST_OFFERED);
  // Going back lasts until the next arrival.
  const [choice, setChoice] = useState<{ one?: Shown; latest?: Shown }>({});
  const front = all.find((one) => one === choice.one && all[0] === choice.latest) ?? all[0];
  useEffect(() => leave, []);
  return (
    <div class="pane screen">
      <div class="stage" aria-live="polite">
        {front ? (
          <Content key={front.id} of={front}>
            <Button look="quiet" icon={X} label="Dismiss the card" onClick={() => dismiss(front.id)} />
          </Content>
        ) : (
          <Empty icon={MonitorSmartphone} title={about.value?.device.name ?? ""}>
            <p>What your agents send to this screen shows here.</p>
          </Empty>
        )}
      </div>
      <footer class="cluster nowrap">
        <h1 class="dim roomy">Screen mode</h1>
        <Earlier all={all.length > 1 ? all : []} front={front} choose={(one) => setChoice({ one, latest: all[0] })} />
        {document.fullscreenEnabled && (
          <Button look="quiet" icon={Maximize} label="Full screen" onClick={toggleFullScreen} />
        )}
        <a class="button quiet" href="#/">
          Leave
        </a>
      </footer>
    </div>
  );
}
