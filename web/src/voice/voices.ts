import { computed, signal } from "@preact/signals";
import { stored } from "../state/stored";

const synthesis = "speechSynthesis" in window ? speechSynthesis : undefined;

/** Any other voice would send the text to the browser's vendor. */
const local = () => synthesis?.getVoices().filter((voice) => voice.localService) ?? [];

export const voices = signal(local());
synthesis?.addEventListener("voiceschanged", () => (voices.value = local()));

export const chosenVoice = stored("voice", "");

/** Segue's own sentences are in English, so a voice for that comes before the device's default. */
export const voice = computed(() => {
  const english = voices.value.filter(({ lang }) => lang.startsWith("en"));
  const fitting = english.length ? english : voices.value;
  return (
    voices.value.find(({ voiceURI }) => voiceURI === chosenVoice.value) ??
    fitting.find((one) => one.default) ??
    fitting.find(({ lang }) => lang === navigator.language) ??
    fitting[0]
  );
});
