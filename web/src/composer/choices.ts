import { useEffect, useState } from "preact/hooks";
import { command, get } from "../api/client";
import type { Prompt, Thread } from "../api/types";
import { installedAgents } from "../state/lists";
import { useQuery } from "../state/query";
import { stored } from "../state/stored";

type Chosen = Pick<Prompt, "agent" | "model" | "mode" | "allow">;

export const ALLOWS = { read: "Ask to edit", edit: "Allow edits", all: "Allow all" };

const MOST_RECENT = 8;
const lastAgent = stored("agent", "");
/** By agent, the latest first. */
const recentModels = stored<Record<string, string[]>>("models", {});

async function defaultsIn(cwd: string) {
  const policy = await command("policy", { under: { cwd }, question: { type: "list" } });
  return policy && "settings" in policy ? policy.settings : undefined;
}

/** The next prompt's settings. Only those that were changed are sent, and the daemon keeps the rest. */
export function useChoices(thread: Thread | undefined, cwd: string) {
  const [chosen, setChosen] = useState<Chosen>({});
  // A choice that the thread has taken is the thread's, so a later change from elsewhere is not undone.
  useEffect(() => {
    const pending = Object.entries(chosen).filter(([name, value]) => thread?.[name as keyof Chosen] !== value);
    if (pending.length < Object.keys(chosen).length) setChosen(Object.fromEntries(pending));
  }, [thread, chosen]);
  const defaults = useQuery(async () => (thread ? undefined : defaultsIn(cwd)), [cwd]).data.value;
  const installed = (id?: string | null) => installedAgents.value.find((agent) => agent.id === id);
  const id =
    chosen.agent ??
    thread?.agent ??
    (installed(lastAgent.value) ?? installed(defaults?.agent) ?? installedAgents.value[0])?.id ??
    "";
  const kept = id === thread?.agent ? thread : undefined;
  const recent = recentModels.value[id] ?? [];
  const known = useQuery(() => get("/api/models", { agent: id, cwd }), [id, cwd], thread?.running).data.value ?? [];
  const model = chosen.model ?? (kept ? kept.model : recent[0]);

  return {
    agent: installed(id),
    shown: {
      agent: id,
      model: model ?? "",
      mode: chosen.mode ?? kept?.mode ?? "",
      allow: chosen.allow ?? thread?.allow ?? defaults?.allow ?? "read",
    },
    models: [...new Set([...recent, ...known.map((row) => row.id)])].map(
      (name) => [name, known.find((row) => row.id === name)?.name ?? name] as const,
    ),
    changed: {
      agent: kept ? undefined : id,
      model: (kept ? chosen.model : model) || undefined,
      mode: chosen.mode || undefined,
      allow: chosen.allow,
    } satisfies Chosen,
    choose: (change: Chosen) => setChosen(change.agent ? { allow: chosen.allow, ...change } : { ...chosen, ...change }),
    noteUse: () => {
      setChosen((now) => ({ ...now, allow: undefined }));
      lastAgent.value = id;
      if (model)
        recentModels.value = { ...recentModels.value, [id]: [...new Set([model, ...recent])].slice(0, MOST_RECENT) };
    },
  };
}

export type Choices = ReturnType<typeof useChoices>;
