import { computed, signal } from "@preact/signals";
import { get } from "../api/client";
import type { Thread } from "../api/types";
import { Query, useQuery } from "./query";

export const THREADS_A_PAGE = 200;
export const threadLimit = signal(THREADS_A_PAGE);
export const showsClosed = signal(false);

export const threads = new Query(() => get("/api/threads", { closed: showsClosed.peek(), limit: threadLimit.peek() }));
export const inbox = new Query(() => get("/api/inbox"));
export const agents = new Query(() => get("/api/agents"));
export const useProjects = () => useQuery(() => get("/api/projects"), []).data.value ?? [];

export const installedAgents = computed(() => agents.data.value?.filter((agent) => agent.installed) ?? []);
export const openAsks = computed(() => inbox.data.value?.filter((row) => row.kind === "ask") ?? []);
export const unseenTurns = computed(() => inbox.data.value?.filter((row) => row.kind === "turn") ?? []);

export const threadsByProject = computed(() => {
  const projects = new Map<string, Thread[]>();
  for (const thread of threads.data.value ?? []) {
    projects.set(thread.project, [...(projects.get(thread.project) ?? []), thread]);
  }
  return [...projects];
});
