import { Bell, CircleAlert, FileDiff, Hand, Image, ListChecks, MessageSquare } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { command } from "../api/client";
import { AskCard } from "../asks/AskCard";
import { useSource } from "../content/Attachments";
import { Patch } from "../content/Patch";
import type { Shown } from "../state/deliveries";
import { useQuery } from "../state/query";
import { visible } from "../ui/format";
import { Loaded } from "../ui/Page";
import { askOf } from "./current";

export const ICONS = {
  prose: MessageSquare,
  image: Image,
  diff: FileDiff,
  ask: Hand,
  news: Bell,
  failure: CircleAlert,
  digest: ListChecks,
};

function Picture({ name, path }: { name: string; path: string }) {
  return <Loaded query={useSource(path)}>{(source) => <img src={source} alt={name} />}</Loaded>;
}

/** Files that a command changed come with no patch. The turn's number ends the delivery's id. */
function TurnPatch({ id, thread }: { id: string; thread: string }) {
  const query = useQuery(() => command("diff", { thread, turn: Number(id.split("-").at(-1)) }), [id]);
  return <Loaded query={query}>{({ patch }) => <Patch text={patch ?? ""} />}</Loaded>;
}

function Body({ id, kind, thread, image, patch, card, speech }: Shown) {
  if (image?.path) return <Picture name={image.name} path={image.path} />;
  if (patch) return <Patch text={patch} />;
  if (kind === "diff" && thread) return <TurnPatch id={id} thread={thread} />;
  return <p class="prewrap">{visible(card?.body || speech || "")}</p>;
}

/** A delivery under its title, with `children` as its tools. */
export function Content({ of, children }: { of: Shown; children?: ComponentChildren }) {
  const ask = askOf(of);
  if (ask)
    return (
      <AskCard ask={ask} hasKeys={false}>
        {children}
      </AskCard>
    );
  const Icon = ICONS[of.kind];
  return (
    <section class="delivery" data-delivery={of.kind}>
      <div class="cluster nowrap">
        <Icon class={of.kind === "failure" ? "bad" : "dim"} />
        <h2 class="grow clip">{visible(of.card?.title ?? "")}</h2>
        {children}
      </div>
      <div class="delivery-body" tabIndex={0}>
        <Body {...of} />
      </div>
    </section>
  );
}
