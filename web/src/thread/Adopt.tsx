import { History } from "lucide-preact";
import { command } from "../api/client";
import type { Schemas } from "../api/types";
import { useQuery } from "../state/query";
import { go, linkTo } from "../state/route";
import { Button } from "../ui/Button";
import { age, dotted, shortPath } from "../ui/format";
import { Empty, Loaded, Page } from "../ui/Page";
import { Sentence } from "../ui/Problem";

async function adopt({ agent, session, cwd }: Schemas["OwnSession"]) {
  go(linkTo(await command("adopt", { session: `${agent}/${session}`, caller: { cwd } })));
}

export function Adopt() {
  const query = useQuery(() => command("sessions", {}), []);
  return (
    <Page title="Adopt a session" back="#/">
      <p class="dim">
        These were begun in the agents' own programs. Adopting one makes it a thread, which any agent can go on with.
      </p>
      <Loaded query={query}>
        {({ sessions, problems }) => (
          <>
            {problems.map((problem) => (
              <p key={problem} class="notice">
                <Sentence text={problem} />
              </p>
            ))}
            {!sessions.length && <Empty icon={History} title="No sessions to adopt" />}
            <ul class="list">
              {sessions.map((own) => (
                <li key={own.agent + own.session}>
                  <div class="grow">
                    <p class="clip">{own.title || own.session}</p>
                    <p class="clip dim small">
                      {dotted(own.agent, shortPath(own.cwd), own.updated && age(own.updated))}
                    </p>
                  </div>
                  <Button onClick={() => adopt(own)}>Adopt</Button>
                </li>
              ))}
            </ul>
          </>
        )}
      </Loaded>
    </Page>
  );
}
