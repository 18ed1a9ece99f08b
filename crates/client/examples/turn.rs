//! Starts a turn, prints it as it comes, and puts each ask to you.
//!
//! `cargo run -p segue-client --example turn -- AGENT PROMPT`

use std::io::Write;
use std::process::ExitCode;

use segue_client::{Client, surroundings};
use segue_model::{Accepted, Answer, Command, Event, EventQuery, Prompt, Record};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let (agent, text) = args.next().zip(args.next()).ok_or("give an agent and a prompt")?;
    let prompt = Prompt {
        agent: Some(agent),
        content: vec![json!({"type": "text", "text": text})],
        cwd: surroundings::cwd()?,
        env: surroundings::environment(),
        ..Prompt::default()
    };
    let mut client = Client::installed()?;
    let Accepted { thread, after, .. } = client.command(Command::Prompt(prompt.into())).await?;

    // This goes on with no gap and no repeat, even if the daemon is killed.
    let mut events = client.twin().events(EventQuery::of(thread, after, true));
    while let Some(lines) = events.next().await? {
        for record in serde_json::Deserializer::from_slice(&lines).into_iter::<Record>() {
            match record?.event {
                Event::AgentMessageChunk { content, .. } => {
                    std::io::stdout().write_all(inert(content["text"].as_str().unwrap_or_default()).as_bytes())?;
                    std::io::stdout().flush()?;
                }
                Event::AskOpened { ask } => {
                    write!(std::io::stderr(), "\nAllow {:?}? [y/N] ", ask.subject())?;
                    let typed = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
                    let answer = if typed.trim() == "y" { Answer::Approve } else { Answer::Deny };
                    // It may have been answered elsewhere by now.
                    if let Err(error) = client.command::<()>(Command::Answer { ask: ask.id, answer }).await {
                        writeln!(std::io::stderr(), "{error}")?;
                    }
                }
                Event::TurnEnded(ending) => {
                    writeln!(std::io::stderr(), "\n{}", ending.outcome)?;
                    return Ok(ending.exit_code().into());
                }
                _ => {}
            }
        }
    }
    Err("the log ended before the turn did".into())
}

/// An agent's text must not drive the terminal.
fn inert(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
