import { token } from "../api/client";
import { about, isPairing, sessionError } from "../state/session";
import { Loading } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { Pairing } from "./Pairing";
import { Shell } from "./Shell";

const INSECURE = new Error(
  "This address is not secure, so the browser withholds the microphone and more that Segue needs. Open it by `https://`, or at `localhost`.",
);

export function App() {
  const error = isSecureContext ? sessionError.value : INSECURE;
  if (isSecureContext && !isPairing.value && !token.value) return <Pairing />;
  if (isSecureContext && !isPairing.value && about.value) return <Shell />;
  return (
    <main class="gate">
      <img src="/icon.svg" alt="" />
      <h1>Segue</h1>
      {error ? <Problem error={error} /> : <Loading />}
    </main>
  );
}
