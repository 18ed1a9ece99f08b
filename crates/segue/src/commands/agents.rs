use segue_client::Client;
use segue_model::{AgentRow, Availability, Command, Result};

use crate::args::Agents;
use crate::{context, stdio, view};

pub async fn agents(mut client: Client, command: Option<Agents>, json: bool) -> Result<()> {
    match command {
        None => {
            let rows = rows(&mut client).await?;
            if json {
                stdio::json(&rows)
            } else {
                view::table(["AGENT", "NAME", "STATE", ""], rows.iter().map(row).collect(), "")
            }
        }
        Some(Agents::Add { name, like, env, mut command }) => {
            // It will be started from wherever its thread works.
            if let Some(program) = command.first_mut().filter(|program| program.contains('/')) {
                *program = context::absolute(program.as_ref())?.to_string_lossy().into_owned();
            }
            client
                .command::<()>(Command::AddAgent { name: name.clone(), command, like, env: env.into_iter().collect() })
                .await?;
            let found = rows(&mut client).await?.iter().any(|row| row.id.eq_ignore_ascii_case(&name) && row.installed);
            view::tell(&match found {
                true => format!("Added {name}. Use it with: segue run -a {name} PROMPT"),
                false => format!("Added {name}, but its command is not installed."),
            });
            Ok(())
        }
        Some(Agents::Rm { name }) => {
            client.command::<()>(Command::RemoveAgent { name: name.clone() }).await?;
            view::tell(&format!("Removed {name}."));
            Ok(())
        }
    }
}

async fn rows(client: &mut Client) -> Result<Vec<AgentRow>> {
    client.agents(&std::env::var("PATH").unwrap_or_default(), &context::cwd()?).await
}

fn row(agent: &AgentRow) -> [String; 4] {
    let command = shlex::try_join(agent.command.iter().map(String::as_str)).unwrap_or_default();
    let (state, detail) = match (agent.availability, agent.install.clone()) {
        (Availability::Installed, _) => ("installed", command),
        (Availability::NeedsAdapter, install) => ("needs its ACP adapter", install.unwrap_or(command)),
        (Availability::Missing, install) => ("not installed", install.unwrap_or(command)),
    };
    let name = agent.like.as_ref().map_or(agent.name.clone(), |like| format!("like {like}"));
    [agent.id.clone(), name, state.into(), detail]
}
