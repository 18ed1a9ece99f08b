import { Hand } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { command } from "../api/client";
import type { Ask, Schemas } from "../api/types";
import { describeRule } from "../settings/Rules";
import { useActions } from "../state/actions";
import { inbox, openAsks } from "../state/lists";
import { canControl } from "../state/session";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { Output } from "../ui/Fold";
import { Field, Options } from "../ui/Form";
import { dotted, visible } from "../ui/format";
import { Sentence } from "../ui/Problem";
import { reason } from "../ui/wording";
import { AskDetails } from "./AskDetails";
import { AskForm } from "./AskForm";
import { useIsReadable } from "./readable";

const SCOPES = { thread: "In this thread", project: "In this project", user: "Everywhere" };

export const answer = (ask: string, given: Schemas["AnswerInput"]) =>
  command("answer", { ask, answer: given }).then(inbox.reload);

function always(ask: Ask) {
  const fields = (
    <>
      <Output text={(ask.always ?? []).map((rule) => `${rule.effect} ${describeRule(rule)}`).join("\n")} />
      <Field label="Where">
        <select name="scope">
          <Options of={SCOPES} />
        </select>
      </Field>
    </>
  );
  openForm("Always allow", "Save and allow", fields, (entries) =>
    answer(ask.id, { always: entries.text("scope") as Schemas["Scope"] }),
  );
}

function denyWith(ask: Ask) {
  const field = (
    <Field label="What should it do instead?">
      <textarea name="message" rows={3} required />
    </Field>
  );
  openForm("Deny with a message", "Deny", field, (entries) => answer(ask.id, { deny_with: entries.text("message") }));
}

function answersTo(ask: Ask) {
  const ofKind = (kind: Schemas["OptionKind"]) => ask.options.filter((option) => option.kind === kind);
  const isYesOrNo = ofKind("allow_once").length === 1;
  const options = ask.options.filter(
    ({ kind }) => kind !== "reject_once" && (!isYesOrNo || kind === "other" || ask.action === "question"),
  );
  const offered = options.map(({ name, optionId }, at) => ({
    title: name,
    key: at < 9 ? String(at + 1) : undefined,
    run: () => answer(ask.id, { option: optionId }),
  }));
  return [
    ...(ask.form
      ? []
      : [
          ...(isYesOrNo && ask.action !== "question"
            ? [{ title: "Allow", key: "y", run: () => answer(ask.id, "approve") }]
            : []),
          ...offered,
        ]),
    ...(ask.always?.length ? [{ title: "Always…", key: "a", run: () => always(ask) }] : []),
    {
      title: ask.action === "question" ? (ofKind("reject_once")[0]?.name ?? "Decline") : "Deny",
      key: "d",
      run: () => answer(ask.id, "deny"),
    },
    { title: "Reply…", key: "m", run: () => denyWith(ask) },
  ];
}

interface Props {
  ask: Ask;
  /** Off for a card that comes unbidden, which must not take keys that are meant for the page under it. */
  hasKeys?: boolean;
}

function Answers({ ask, hasKeys = true }: Props) {
  const answers = answersTo(ask);
  const isReadable = useIsReadable(ask.id);
  useActions(isReadable && hasKeys ? answers : []);
  return (
    <div class="cluster answers">
      {answers.map(({ title, key, run }) => (
        <Button
          key={title}
          look={key === "y" ? "primary" : undefined}
          shortcut={hasKeys ? key : undefined}
          disabled={!isReadable}
          onClick={run}
        >
          {title}
        </Button>
      ))}
    </div>
  );
}

export function AskBody({ ask, hasKeys }: Props) {
  const details = useRef<HTMLDivElement>(null);
  const [hasMore, setHasMore] = useState(false);
  const measure = (box = details.current) =>
    setHasMore(!!box && box.scrollHeight - box.scrollTop - box.clientHeight > 4);
  useEffect(() => {
    const observer = new ResizeObserver(() => requestAnimationFrame(() => measure()));
    for (const part of details.current ? [details.current, ...details.current.children] : []) observer.observe(part);
    return () => observer.disconnect();
  }, [ask.id]);
  const leftOut = /\n… and (\d+) more bytes\n$/.exec(ask.patch ?? "")?.[1];
  return (
    <>
      <div class="stack ask-details" tabIndex={0} ref={details} onScroll={() => measure()}>
        <AskDetails ask={ask} />
        {canControl.value && !!ask.form && <AskForm schema={ask.form} onSubmit={(form) => answer(ask.id, { form })} />}
      </div>
      {hasMore && <p class="warn small">There is more. Scroll to read all of it.</p>}
      {leftOut && <p class="warn small">The diff is too long: its last {leftOut} bytes are not shown.</p>}
      {canControl.value ? (
        <Answers ask={ask} hasKeys={hasKeys} />
      ) : (
        <p class="dim small">Answer this on a device that has control.</p>
      )}
    </>
  );
}

export function AskCard({ ask, hasKeys, children }: Props & { ask: Schemas["OpenAsk"]; children?: ComponentChildren }) {
  return (
    <section class="ask" aria-label="Waiting for you">
      <div class="ask-title">
        <Hand class="warn" />
        <div class="grow">
          <h2>{visible(ask.title)}</h2>
          <p class="dim small">
            <Sentence text={dotted(ask.agent, ask.why && reason(ask.why))} />
          </p>
        </div>
        {children}
      </div>
      <AskBody ask={ask} hasKeys={hasKeys} />
    </section>
  );
}

/** The first ask that holds up a thread or a job. */
export function WaitingAsk({ thread }: { thread: string }) {
  const [ask, ...others] = openAsks.value.filter((open) => open.thread === thread || open.job === thread);
  if (!ask) return null;
  const more = others.length + ask.more;
  return (
    <AskCard key={ask.id} ask={ask}>
      {more > 0 && <span class="chip">{more} more</span>}
    </AskCard>
  );
}
