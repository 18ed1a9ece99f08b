import { command } from "../api/client";
import { go } from "./route";
import { isMuted } from "./seat";
import { loadAbout } from "./session";

export const supportsPush = "serviceWorker" in navigator && "PushManager" in window;

export function startWorker() {
  if (!("serviceWorker" in navigator)) return;
  // It is refused under an untrusted certificate, which the Devices page explains.
  navigator.serviceWorker.register("/sw.js").catch(() => undefined);
  navigator.serviceWorker.onmessage = (event: MessageEvent<string>) => go(new URL(event.data, location.href).hash);
}

async function unsubscribed() {
  await navigator.serviceWorker.register("/sw.js");
  const { pushManager } = await navigator.serviceWorker.ready;
  await (await pushManager.getSubscription())?.unsubscribe();
  return pushManager;
}

export async function enablePush(applicationServerKey: string) {
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("Notifications are blocked. Allow them in this site's settings, and try again.");
  }
  // An older subscription may be for another key.
  const manager = await unsubscribed();
  const { endpoint, keys } = (await manager.subscribe({ userVisibleOnly: true, applicationServerKey })).toJSON();
  if (!endpoint || !keys?.auth || !keys.p256dh) throw new Error("The browser gave an incomplete subscription.");
  await command("subscribe", { subscription: { endpoint, keys: { auth: keys.auth, p256dh: keys.p256dh } } });
  isMuted.value = false;
  await loadAbout();
}

export async function disablePush() {
  await command("subscribe", {});
  isMuted.value = true;
  await loadAbout();
  await unsubscribed();
}
