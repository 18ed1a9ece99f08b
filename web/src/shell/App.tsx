import { token } from "../api/client";
import { about, isPairing, sessionError } from "../state/session";
import { Loading } from "../ui/Page";
import { Problem } from "../ui/Problem";
import { Pairing } from "./Pairing";
import { Shell } from "./Shell";

export function App() {
  if (!isPairing.value && !token.value) return <Pairing />;
  if (!isPairing.value && about.value) return <Shell />;
  return (
    <main class="gate">
      <img src="/icon.svg" alt="" />
      <h1>Segue</h1>
      {sessionError.value ? <Problem error={sessionError.value} /> : <Loading />}
    </main>
  );
}
