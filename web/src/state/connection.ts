import { computed, effect, signal } from "@preact/signals";
import { ApiError } from "../api/client";
import { follow } from "../api/live";
import { deliver } from "./deliveries";
import { agents, inbox, threads } from "./lists";
import { refresh } from "./query";
import { route } from "./route";
import { isVisible } from "./screen";
import { isScreenMode, isVoiceOn, keepReporting, report, reportIfDue, seat } from "./seat";
import { Transcript } from "./transcript";

export const isOffline = signal(false);

/** A browser has only six connections to a host, so of the hidden tabs only one streams, to keep its title's count. */
const isSentinel = signal(false);
if (isSecureContext) void navigator.locks.request("sentinel", () => new Promise(() => (isSentinel.value = true)));
const streams = computed(() => isVisible.value || isSentinel.value || isVoiceOn.value || isScreenMode.value);

const openThread = computed(() => (route.value[0] === "threads" ? route.value[1] : undefined));
export const transcript = computed(() => (openThread.value ? new Transcript(openThread.value) : undefined));

/** Runs the tab's one stream, for whichever thread is open, until the function that it returns is called. */
export function connect() {
  const missing = signal<Transcript>();
  const stopStream = effect(() => {
    if (!streams.value) return;
    // The lists stay live on the page of a thread that does not exist.
    const open = transcript.value === missing.value ? undefined : transcript.value;
    return follow(
      { thread: open?.thread, seat },
      {
        opened() {
          isOffline.value = false;
          refresh();
          report();
        },
        received(frame) {
          reportIfDue();
          if (frame.type === "changed") refresh();
          else if (frame.type === "delivery") deliver(frame.delivery);
          else if (frame.type !== "heartbeat") open?.receive(frame);
        },
        lost(error) {
          if (open && error instanceof ApiError && error.status === 404) missing.value = open;
          else isOffline.value = true;
        },
      },
    );
  });
  const stops = [
    stopStream,
    keepReporting(),
    threads.keepFresh(),
    inbox.keepFresh(),
    isOffline.subscribe(agents.reload),
  ];
  return () => stops.forEach((stop) => stop());
}
