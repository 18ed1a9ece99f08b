import { computed } from "@preact/signals";
import { shown, type Shown } from "../state/deliveries";
import { inbox, openAsks } from "../state/lists";

export const isInInbox = ({ kind }: Shown) => kind === "ask" || kind === "news" || kind === "failure";
export const askOf = (one: Shown) => openAsks.value.find(({ id }) => id === one.id);

/** What stands for a row of the inbox lasts only as long as that row. */
export const current = computed(() =>
  shown.value.filter((one) => !isInInbox(one) || inbox.data.value?.some(({ id }) => id === one.id)),
);
