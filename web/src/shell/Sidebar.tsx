import { MessagesSquare, Search, SquarePen } from "lucide-preact";
import type { Thread } from "../api/types";
import { showsClosed, threadLimit, threads, THREADS_A_PAGE, threadsByProject, unseenTurns } from "../state/lists";
import { linkTo, route } from "../state/route";
import { isNarrow } from "../state/screen";
import { canControl } from "../state/session";
import { Button, Key } from "../ui/Button";
import { age, baseName, dotted } from "../ui/format";
import { Empty, Loaded } from "../ui/Page";
import { stateOf, StatusIcon } from "../ui/Status";
import { openPalette } from "./Palette";
import { Places } from "./Places";

function ThreadLink({ thread }: { thread: Thread }) {
  const isUnseen = unseenTurns.value.some((turn) => turn.thread === thread.id);
  return (
    <a class="thread-link" href={linkTo(thread)} aria-current={route.value[1] === thread.id ? "page" : undefined}>
      <StatusIcon state={stateOf(thread)} />
      <span class="grow">
        <span class={`clip ${isUnseen ? "strong" : ""}`}>{thread.name ?? thread.title}</span>
        <span class="clip dim small">
          {dotted(
            thread.kind ?? thread.working ?? thread.agent,
            thread.queued && `${thread.queued} queued`,
            age(thread.updated),
          )}
        </span>
      </span>
      {isUnseen && <span class="unseen" role="img" aria-label="Not seen yet" />}
    </a>
  );
}

function toggleClosed() {
  showsClosed.value = !showsClosed.value;
  threads.reload();
}

function showMore() {
  threadLimit.value += THREADS_A_PAGE;
  threads.reload();
}

function ThreadList({ count }: { count: number }) {
  return (
    <>
      {count === 0 && (
        <Empty icon={MessagesSquare} title="No threads yet">
          <p>Those that you start here or in a terminal are listed by project.</p>
          {isNarrow.value && canControl.value && (
            <a class="button primary" href="#/new">
              Get started
            </a>
          )}
        </Empty>
      )}
      {threadsByProject.value.map(([project, members]) => (
        <section key={project}>
          <h2 class="clip" title={project}>
            {baseName(project)}
          </h2>
          {members.map((thread) => (
            <ThreadLink key={thread.id} thread={thread} />
          ))}
        </section>
      ))}
      <div class="cluster list-tools">
        {count >= threadLimit.value && (
          <Button look="quiet" onClick={showMore}>
            Show older
          </Button>
        )}
        <Button look="quiet" onClick={toggleClosed}>
          {showsClosed.value ? "Hide closed" : "Show closed"}
        </Button>
        {canControl.value && (
          <a class="button quiet" href="#/adopt">
            Adopt a session
          </a>
        )}
      </div>
    </>
  );
}

export function Sidebar() {
  const Name = isNarrow.value ? "h1" : "strong";
  return (
    <div class="pane">
      <div class="bar brand">
        <img src="/icon.svg" alt="" />
        <Name class="grow">Segue</Name>
        {canControl.value ? (
          <a class="button" href="#/new">
            <SquarePen />
            New thread
          </a>
        ) : (
          <span class="chip">View only</span>
        )}
      </div>
      <button class="search" onClick={openPalette}>
        <Search />
        <span class="grow">Search</span>
        <Key name="mod+k" />
      </button>
      {!isNarrow.value && <Places />}
      <nav class="scroll thread-list" aria-label="Threads">
        <Loaded query={threads}>{(all) => <ThreadList count={all.length} />}</Loaded>
      </nav>
    </div>
  );
}
