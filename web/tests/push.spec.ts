import { expect } from "@playwright/test";
import type { Schemas } from "../src/api/types";
import { pushService, verifiedClaims } from "./support/push";
import { askToRun } from "./support/steps";
import { askCard, button, enter, hide, test, visit } from "./support/test";

test("an ask is pushed, signed and encrypted, and its notification leads to it", async ({ page, context, room }) => {
  const service = await pushService(room);
  try {
    await room.addAgent("ada", [askToRun("make deploy")]);
    await context.grantPermissions(["notifications"]);
    // The browser's own service is out of reach, so this is the one call that is replaced.
    await page.addInitScript((subscription) => {
      PushManager.prototype.subscribe = (options) => {
        sessionStorage.setItem("key", options?.applicationServerKey as string);
        return Promise.resolve({ toJSON: () => subscription } as unknown as PushSubscription);
      };
    }, service.subscription);
    await enter(page, room, "settings/devices");
    await button(page, "Turn on").click();
    await expect(button(page, "Turn off")).toBeVisible();
    // A push goes only to a device with no tab in view, and first only to the nearest.
    await button(page, "Pin").click();
    await expect(button(page, "Unpin")).toBeVisible();
    await hide(page);
    await expect.poll(() => room.segue("devices")).not.toContain("show");

    const [{ text, authorization }, thread] = await Promise.all([service.next(), room.start("ada", "deploy")]);
    const message = JSON.parse(text) as Schemas["PushMessage"];
    expect(message.body).toContain("make deploy");
    expect(message.path).toContain(`#/threads/${thread}`);
    const key = await page.evaluate(() => sessionStorage.getItem("key") ?? "");
    expect(verifiedClaims(authorization, key)).toMatchObject({ aud: service.origin });

    const [worker] = context.serviceWorkers();
    if (!worker) throw new Error("No service worker is running");
    const devtools = await context.newCDPSession(page);
    const registered = new Promise<string>((resolve) =>
      devtools.on(
        "ServiceWorker.workerRegistrationUpdated",
        ({ registrations: [first] }) => first && resolve(first.registrationId),
      ),
    );
    await devtools.send("ServiceWorker.enable");
    await devtools.send("ServiceWorker.deliverPushMessage", {
      origin: room.origin,
      registrationId: await registered,
      data: text,
    });
    await expect
      .poll(() => worker.evaluate("registration.getNotifications().then((all) => all.map((one) => one.body))"))
      .toEqual([message.body]);
    await worker.evaluate(`registration.getNotifications().then(([notification]) => {
      dispatchEvent(Object.assign(new NotificationEvent("notificationclick", { notification }), { waitUntil: (work) => work.catch(() => {}) }));
    })`);
    await expect(askCard(page)).toContainText("make deploy");

    await visit(page, room, "settings/devices");
    await button(page, "Turn off").click();
    await expect.poll(() => room.segue("devices")).not.toMatch(/desk +notify/);
  } finally {
    service.close();
  }
});
