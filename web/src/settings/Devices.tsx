import { QrCode } from "lucide-preact";
import { command, get } from "../api/client";
import type { Schemas } from "../api/types";
import { disablePush, enablePush, supportsPush } from "../state/push";
import { useLive } from "../state/query";
import { theme } from "../state/screen";
import { chosenForm, ownForm } from "../state/seat";
import { about, canControl, loadAbout } from "../state/session";
import { Button } from "../ui/Button";
import { openForm } from "../ui/Dialog";
import { dotted } from "../ui/format";
import { lazy } from "../ui/lazy";
import { Loaded, Section } from "../ui/Page";
import { Segments } from "../ui/Segments";
import { Setting } from "../ui/Setting";
import { ACCESS, openInvitation } from "./Invitation";

const Whereabouts = lazy(() => import("../attention/attention"), "Whereabouts");

function ThisDevice({ device, pushKey, selfSigned }: Schemas["About"]) {
  return (
    <Section title="This device" about={dotted(device.name, ACCESS[device.access])}>
      {selfSigned && (
        <p class="notice">
          This address has a certificate that Segue made itself. Installing the app and notifications need one that your
          device trusts: serve it through Tailscale or a reverse proxy, or pass <code>--cert</code> and{" "}
          <code>--key</code>.
        </p>
      )}
      <ul class="list">
        <Setting
          name="Notifications"
          about={
            supportsPush
              ? "When an agent asks, or a turn ends unseen."
              : "This browser has no push here. On an iPhone, add Segue to the Home Screen first."
          }
        >
          {supportsPush && (
            <Button onClick={device.push ? disablePush : () => enablePush(pushKey)}>
              {device.push ? "Turn off" : "Turn on"}
            </Button>
          )}
        </Setting>
        <Setting name="Theme">
          <Segments
            label="Theme"
            of={{ system: "System", light: "Light", dark: "Dark" }}
            value={theme.value}
            onChange={(name) => (theme.value = name)}
          />
        </Setting>
        <Setting name="Counts as" about="What routes take it for.">
          <Segments
            label="Counts as"
            of={{ phone: "Phone", desk: "Desk" }}
            value={ownForm.value}
            onChange={(form) => (chosenForm.value = form)}
          />
        </Setting>
        <Setting name="Screen mode" about="Shows the images and diffs that are sent to it, at full size.">
          <a class="button" href="#/screen">
            Start
          </a>
        </Setting>
      </ul>
    </Section>
  );
}

function Paired({ own }: { own: string }) {
  const query = useLive(() => get("/api/devices"), []);
  function revoke({ id, name }: Schemas["Device"]) {
    const warning = (
      <p>
        {id === own ? "This is the device that you are using. " : ""}It is signed out at once, and needs a new code to
        get back in.
      </p>
    );
    openForm(`Revoke ${name}?`, "Revoke", warning, () =>
      command("remove_device", { device: id }).then(id === own ? loadAbout : query.reload),
    );
  }
  return (
    <Section
      title="Paired devices"
      tools={
        <Button icon={QrCode} onClick={openInvitation}>
          Pair a device
        </Button>
      }
    >
      <Loaded query={query}>
        {(devices) => (
          <ul class="list">
            {devices.map((device) => (
              <li key={device.id}>
                <div class="grow">
                  <p>
                    {device.name} {device.id === own && <span class="chip">This device</span>}
                  </p>
                  <p class="dim small">
                    {dotted(
                      ACCESS[device.access],
                      device.push && "notified",
                      `added ${new Date(device.added).toLocaleDateString([], { dateStyle: "medium" })}`,
                    )}
                  </p>
                </div>
                <Button look="danger" onClick={() => revoke(device)}>
                  Revoke
                </Button>
              </li>
            ))}
          </ul>
        )}
      </Loaded>
    </Section>
  );
}

export function Devices() {
  if (!about.value) return null;
  return (
    <>
      <ThisDevice {...about.value} />
      {canControl.value && <Paired own={about.value.device.id} />}
      {canControl.value && <Whereabouts />}
      <p class="dim small">
        Segue {about.value.version} ·{" "}
        <a href="/licenses.txt" target="_blank">
          Licences
        </a>
      </p>
    </>
  );
}
