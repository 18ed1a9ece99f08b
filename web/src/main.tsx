import { render } from "preact";
import { App } from "./shell/App";
import { startWorker } from "./state/push";
import { startSession } from "./state/session";
import "./styles/index.css";

startSession();
startWorker();
render(<App />, document.body);
