use segue_client::Client;
use segue_model::{Command, Error, Event, EventQuery, HOME_STREAM, Login, Outcome, Record, Result, Topic};

use super::agents;
use crate::prompter::Prompter;
use crate::{context, view};

pub async fn login(mut client: Client, name: String, mut method: Option<String>) -> Result<u8> {
    loop {
        match attempt(&mut client, &name, method.clone()).await? {
            Login::Done => break,
            Login::Choose(methods) => method = Some(choose(&name, methods).await?),
            Login::Run { command, env } => {
                context::only_here(&format!("signing in to {name}"))?;
                let (program, args) =
                    command.split_first().ok_or_else(|| Error::internal("the sign-in has no command"))?;
                let status = std::process::Command::new(program).args(args).envs(env).status();
                let status = status.map_err(|error| Error::file("start", program.as_ref(), error))?;
                if status.success() {
                    break;
                }
                view::print_error(&Error::internal(format!("signing in to {name} failed: {status}")));
                return Ok(Outcome::SignIn.exit_code());
            }
        }
    }
    // Only a new process shows whether it worked.
    let failure = agents::check(&mut client, vec![name.clone()], false)
        .await?
        .into_iter()
        .flat_map(|checkup| checkup.steps)
        .find(|step| !step.ok);
    if let Some(step) = failure {
        view::print_error(&Error::internal(format!("{name} still fails at {}: {}", step.step, step.detail)));
        return Ok(Outcome::SignIn.exit_code());
    }
    view::tell(&format!("Signed in to {name}."));
    Ok(0)
}

/// Shows what the agent says meanwhile, such as an address to open.
async fn attempt(client: &mut Client, name: &str, method: Option<String>) -> Result<Login> {
    let after = client.cursor().await?;
    let mut events = client.twin().events(EventQuery::of(HOME_STREAM, after, true));
    let mut login =
        std::pin::pin!(client.command(Command::Login { agent: name.into(), method, caller: context::caller()? }));
    loop {
        let lines = tokio::select! {
            biased;
            lines = events.next() => lines?.unwrap_or_default(),
            login = &mut login => return login,
        };
        for record in lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice::<Record>(line).ok())
        {
            if let Event::Note { topic: Topic::SignIn, text } = record.event {
                view::tell(&strip_ansi_escapes::strip_str(text));
            }
        }
    }
}

async fn choose(name: &str, methods: Vec<(String, String)>) -> Result<String> {
    let listed: String =
        methods.iter().zip(1..).map(|((id, title), number)| format!("  {number}) {title} ({id})\n")).collect();
    let number = Prompter::ask(&format!("{listed}Choose a number: ")).await.and_then(|line| line.parse::<usize>().ok());
    number.and_then(|number| methods.get(number.checked_sub(1)?)).map(|(id, _)| id.clone()).ok_or_else(|| {
        let ids: Vec<_> = methods.iter().map(|(id, _)| id.as_str()).collect();
        Error::usage(format!("{name} has several ways to sign in"))
            .hint(format!("Choose with --method: {}", ids.join(", ")))
    })
}
