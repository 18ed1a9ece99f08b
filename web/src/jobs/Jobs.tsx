import { Plus, Workflow } from "lucide-preact";
import { get } from "../api/client";
import { useLive } from "../state/query";
import { canControl } from "../state/session";
import { age, baseName, dotted, words } from "../ui/format";
import { Empty, Loaded, Page } from "../ui/Page";
import { stateOf, StatusIcon } from "../ui/Status";

export function Jobs() {
  const query = useLive(() => get("/api/jobs", { limit: 100 }), []);
  return (
    <Page
      title="Jobs"
      tools={
        canControl.value && (
          <a class="button primary" href="#/start/race">
            <Plus />
            New job
          </a>
        )
      }
    >
      <Loaded query={query}>
        {(jobs) =>
          jobs.length ? (
            <ul class="list">
              {jobs.map((job) => (
                <li key={job.id}>
                  <StatusIcon state={stateOf(job)} />
                  <a class="grow cover" href={`#/jobs/${job.id}`}>
                    <span class="clip">{job.title}</span>
                    <span class="clip dim small">
                      {dotted(
                        words(job.kind),
                        baseName(job.project),
                        job.winner
                          ? `${job.winner} won`
                          : job.total && `${job.done + job.doneBefore} of ${job.total} done`,
                      )}
                    </span>
                  </a>
                  <span class="dim small">{age(job.updated)}</span>
                </li>
              ))}
            </ul>
          ) : (
            <Empty icon={Workflow} title="No jobs yet">
              <p>Race several agents on one task and land the best, or run a flow or a batch.</p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}
