const PHRASES = [
  ["What needs me?", "Reads out what is waiting"],
  ["Status", "Says what is running"],
  ["Catch me up", "Sums up what you missed"],
  ["Go to …", "Takes a project or a thread in hand"],
  ["Switch to …", "Hands the thread to another agent"],
  ["Start a task …", "Begins a new thread"],
  ["Race … and … to …", "Gives one task to the agents that you name"],
  ["Stop", "Cancels the running turn"],
  ["Undo", "Takes back the last turn's changes"],
  ["Approve", "Reads an ask back; then say “confirm”. A risky one needs a tap"],
  ["Deny", "Refuses an ask"],
  ["Remember that …", "Adds to the project's memory"],
  ["Be quiet", "Stops the speech, and not the work"],
  ["Repeat", "Says the last thing again"],
];

export function Phrases() {
  return (
    <div class="stack">
      <dl class="facts phrases" tabIndex={0}>
        {PHRASES.map(([phrase, effect]) => (
          <div key={phrase}>
            <dt>{phrase}</dt>
            <dd>{effect}</dd>
          </div>
        ))}
      </dl>
      <p class="dim">Anything else is a prompt for the thread in hand, or steers its running turn.</p>
    </div>
  );
}
