use segue_client::Client;
use segue_model::{Command, QueueChange, QueuedPrompt, Result};

use crate::args::Queue;
use crate::{context, stdio, view};

pub async fn queue(mut client: Client, thread: Option<String>, command: Option<Queue>, json: bool) -> Result<()> {
    let thread = context::thread(&mut client, thread).await?.id;
    let change = command.map(|command| match command {
        Queue::Edit { turn, prompt } => QueueChange::Edit { turn, text: prompt.join(" ") },
        Queue::Move { turn, place } => QueueChange::Move { turn, place },
        Queue::Rm { turn } => QueueChange::Remove { turn },
    });
    let waiting: Vec<QueuedPrompt> = client.command(Command::Queue { thread, change }).await?;
    if json {
        return stdio::json(&waiting);
    }
    let rows = waiting.into_iter().map(|prompt| [prompt.turn.to_string(), prompt.agent, prompt.text]);
    view::table(["TURN", "AGENT", "PROMPT"], rows.collect(), "No prompt is waiting.")
}
