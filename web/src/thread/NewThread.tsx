import { Eye } from "lucide-preact";
import { Welcome } from "../agents/Welcome";
import { Composer } from "../composer/Composer";
import { agents, installedAgents } from "../state/lists";
import { canControl } from "../state/session";
import { stored } from "../state/stored";
import { Empty, Loaded, Page } from "../ui/Page";
import { project, ProjectField } from "./ProjectField";

const wantsWorktree = stored("worktree", false);

function Start() {
  const worktree = wantsWorktree.value;
  return (
    <div class="stack start">
      <h2>What shall we work on?</h2>
      <Composer cwd={project()} worktree={worktree} />
      <ProjectField />
      <label class="check">
        <input type="checkbox" checked={worktree} onChange={() => (wantsWorktree.value = !worktree)} />
        Work in a worktree, apart from my checkout
      </label>
      <p class="dim">
        Or <a href="#/start/race">race several agents</a>, or <a href="#/adopt">adopt a session</a> that you began
        elsewhere.
      </p>
    </div>
  );
}

export function NewThread() {
  if (!canControl.value)
    return (
      <Page title="Threads" back="#/">
        <Empty icon={Eye} title="This device can only view">
          <p>Choose a thread to follow it live.</p>
        </Empty>
      </Page>
    );
  return (
    <Page title="New thread" back="#/">
      <Loaded query={agents}>{() => (installedAgents.value.length ? <Start /> : <Welcome />)}</Loaded>
    </Page>
  );
}
