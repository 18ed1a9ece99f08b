import type { Schemas } from "../src/api/types";

declare const self: ServiceWorkerGlobalScope;

const CACHE = "shell";
const SHELL = ["/", "/app.js", "/app.css", "/icon.svg"];

self.addEventListener("install", (event) => {
  event.waitUntil(
    caches
      .open(CACHE)
      .then((cache) => cache.addAll(SHELL))
      .then(() => self.skipWaiting()),
  );
});

/** The listener's files come first, so that an upgrade shows at once. The copy only lets the app say that it is offline. */
async function shellFile(request: Request) {
  const cache = await caches.open(CACHE);
  try {
    const response = await fetch(request);
    if (response.ok) await cache.put(request, response.clone());
    return response;
  } catch {
    return (await cache.match(request, { ignoreVary: true })) ?? Response.error();
  }
}

self.addEventListener("fetch", (event) => {
  if (SHELL.includes(new URL(event.request.url).pathname)) event.respondWith(shellFile(event.request));
});

self.addEventListener("push", (event) => {
  if (!event.data) return;
  const { title, body, tag, path } = event.data.json() as Schemas["PushMessage"];
  event.waitUntil(self.registration.showNotification(title, { body, tag, data: path, icon: "/icon-192.png" }));
});

async function openPath(path: string) {
  const [tab] = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  if (!tab) return self.clients.openWindow(path);
  tab.postMessage(path);
  return tab.focus();
}

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(openPath(event.notification.data as string));
});
