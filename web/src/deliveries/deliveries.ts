import "../styles/deliveries.css";

export { Cards } from "./Cards";
export { ScreenMode } from "./ScreenMode";
