import { installedAgents } from "../state/lists";
import { Options } from "../ui/Form";

/** The installed agents, after the choice of none. */
export function AgentOptions({ none, prefix = "" }: { none: string; prefix?: string }) {
  return <Options of={{ "": none, ...Object.fromEntries(installedAgents.value.map(({ id }) => [id, prefix + id])) }} />;
}
