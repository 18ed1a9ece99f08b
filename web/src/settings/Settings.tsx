import { canControl } from "../state/session";
import { lazy } from "../ui/lazy";
import { Page, Tabs } from "../ui/Page";
import { Devices } from "./Devices";
import { Memory } from "./Memory";
import { Rules } from "./Rules";
import { Servers } from "./Servers";
import { Usage } from "./Usage";

const Focus = lazy(() => import("../attention/attention"), "Focus");

const OPEN_TO_ALL = { devices: "Devices", usage: "Usage", memory: "Memory" };
const PANELS = { devices: Devices, usage: Usage, memory: Memory, focus: Focus, rules: Rules, servers: Servers };

export function Settings({ tab = "" }: { tab?: string }) {
  const names = canControl.value ? { ...OPEN_TO_ALL, focus: "Focus", rules: "Rules", servers: "MCP" } : OPEN_TO_ALL;
  const current = Object.hasOwn(names, tab) ? (tab as keyof typeof PANELS) : "devices";
  const Panel = PANELS[current];
  return (
    <Page title="Settings">
      <Tabs label="Settings" base="#/settings" names={names} current={current} />
      <Panel />
    </Page>
  );
}
