import { X } from "lucide-preact";
import { askInHand, dismiss, type Shown } from "../state/deliveries";
import { route } from "../state/route";
import { Button } from "../ui/Button";
import { Content } from "./Content";
import { askOf, current, isInInbox } from "./current";

function isOnPage(one: Shown) {
  const [place, id] = route.value;
  const ask = askOf(one);
  if (!isInInbox(one) || one.id === askInHand.value) return false;
  return place === "inbox" || (!!id && [one.thread, ask?.thread, ask?.job].includes(id));
}

/** One card at a time. An ask keeps its place until it is dealt with, so that nothing arrives over a half-read one. */
export function Cards() {
  const all = current.value.filter((one) => !isOnPage(one));
  const front = all.find(({ id }) => id === askInHand.value) ?? all.findLast(({ kind }) => kind === "ask") ?? all[0];
  if (!front) return null;
  const link = front.kind !== "ask" && /#\/.*/.exec(front.card?.path ?? "")?.[0];
  return (
    <aside class="cards" aria-label="Sent to this device" aria-live="polite">
      <Content key={front.id} of={front}>
        {all.length > 1 && <span class="chip">{all.length - 1} more</span>}
        {link && (
          <a class="button quiet" href={link} onClick={() => dismiss(front.id)}>
            Open
          </a>
        )}
        <Button look="quiet" icon={X} label="Dismiss the card" onClick={() => dismiss(front.id)} />
      </Content>
    </aside>
  );
}
