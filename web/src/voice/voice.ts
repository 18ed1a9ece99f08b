import "../styles/voice.css";

export { VoiceBar } from "./VoiceBar";
export { VoicePage } from "./VoicePage";
