export { Focus } from "./Focus";
export { Whereabouts } from "./Whereabouts";
