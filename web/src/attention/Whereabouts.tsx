import { Laptop, Monitor, Smartphone, Terminal } from "lucide-preact";
import { useState } from "preact/hooks";
import { get } from "../api/client";
import type { Schemas } from "../api/types";
import { useLive } from "../state/query";
import { seat } from "../state/seat";
import { Button } from "../ui/Button";
import { age, clock, dotted, visible, words } from "../ui/format";
import { Loaded, Section } from "../ui/Page";
import { Sentence } from "../ui/Problem";
import { Setting } from "../ui/Setting";
import { useAttention, type Change } from "./live";
import { Routes } from "./Routes";

const ICONS = { desk: Laptop, phone: Smartphone, screen: Monitor, terminal: Terminal };
const FIRST_SHOWN = 8;

function describe({ form, can, used }: Schemas["Presence"]) {
  const abilities = [can.speak && "speaks", can.show && "shows", can.notify && "notifies"].filter(Boolean).join(", ");
  return dotted(words(form), abilities, used && (age(used) === "now" ? "just used" : `used ${age(used)} ago`));
}

function Present({ present, pin, change }: { present: Schemas["Presence"][]; pin?: string | null; change: Change }) {
  const devices = useLive(() => get("/api/devices"), []).data.value;
  const isPinned = ({ device, name }: Schemas["Presence"]) => !!pin && (pin === device || pin === name);
  const unpin = <Button onClick={() => change({ pin: "" })}>Unpin</Button>;
  return (
    <Section title="Present now" about="The nearest is the one that you used last, unless you pin one.">
      <ul class="list" aria-label="Present now">
        {present.map((one, at) => {
          const Icon = ICONS[one.form];
          return (
            <li key={one.seat}>
              <Icon class="dim" />
              <div class="grow">
                <p>
                  {one.name} {at === 0 && <span class="chip accent">Nearest</span>}{" "}
                  {one.seat === `${one.device}/${seat}` && <span class="chip">This tab</span>}
                </p>
                <p class="dim small">{describe(one)}</p>
              </div>
              {isPinned(one) ? unpin : one.device && <Button onClick={() => change({ pin: one.device })}>Pin</Button>}
            </li>
          );
        })}
        {pin && !present.some(isPinned) && (
          <Setting name={devices?.find(({ id }) => id === pin)?.name ?? pin} about="Pinned, but not present">
            {unpin}
          </Setting>
        )}
      </ul>
    </Section>
  );
}

function Decisions({ routed }: { routed: Schemas["Routed"][] }) {
  const [showsAll, setShowsAll] = useState(false);
  return (
    <Section title="Why it went there" about={routed.length ? undefined : "Nothing has been routed yet."}>
      <ul class="list" aria-label="Why it went there">
        {routed.slice(0, showsAll ? undefined : FIRST_SHOWN).map(({ time, kind, what, to, why }, at) => (
          <li key={at}>
            <div class="grow">
              <p class="clip">
                <span class="chip">{words(kind)}</span> {visible(what)}
              </p>
              <p class="dim small">
                {dotted(clock(time), to.length ? `to ${to.join(", ")}` : "to no device")} · <Sentence text={why} />
              </p>
            </div>
          </li>
        ))}
      </ul>
      {!showsAll && routed.length > FIRST_SHOWN && (
        <Button look="quiet" onClick={() => setShowsAll(true)}>
          Show older
        </Button>
      )}
    </Section>
  );
}

export function Whereabouts() {
  const { query, change } = useAttention();
  return (
    <Loaded query={query}>
      {({ present, focus, routes, routed }) => (
        <>
          <Present present={present} pin={focus.pin} change={change} />
          <Routes routes={routes} onChange={query.reload} />
          <Decisions routed={routed} />
        </>
      )}
    </Loaded>
  );
}
