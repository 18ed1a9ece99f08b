use segue_client::Client;
use segue_model::{Accepted, Choices, Command, ErrorKind, OnAsk, Outcome, Prompt, Result, Target};
use serde_json::Value;

use super::{input, install};
use crate::args::{Flags, Format, Run};
use crate::follow::{Follow, Interrupts, Until};
use crate::prompter::Prompter;
use crate::view::{Purpose, View};
use crate::{context, stdio};

pub async fn run(mut client: Client, args: Run) -> Result<u8> {
    let content = input::content(
        &args.prompt,
        &args.flags.file,
        &args.flags.cwd.as_deref().map_or_else(context::cwd, context::absolute)?,
    )?;
    match turn(client.twin(), args.clone(), content.clone()).await {
        Err(error)
            if error.kind == ErrorKind::NotFound
                && install::offer(&mut client, args.flags.agent.as_deref()).await? =>
        {
            turn(client, args, content).await
        }
        ended => ended,
    }
}

pub async fn turn(mut client: Client, args: Run, content: Vec<Value>) -> Result<u8> {
    let prompter = (!args.detach && !args.flags.deny_rest).then(Prompter::open).flatten();
    let prompt = prompt_of(args.flags)?;
    let prompt = Prompt {
        // Steering means a turn that is running, so without a name it goes to the latest thread.
        target: if args.steer && prompt.target == Target::New { Target::Latest } else { prompt.target },
        content,
        steer: args.steer,
        detached: args.detach,
        worktree: args.worktree,
        check: args.check,
        retries: args.retries.unwrap_or_default(),
        on_ask: if prompt.on_ask == OnAsk::Wait && !args.detach && prompter.is_none() {
            OnAsk::Reject
        } else {
            prompt.on_ask
        },
        ..prompt
    };
    let env = prompt.env.clone();
    // From before the prompt is sent, so that no Ctrl-C can leave the turn running unseen.
    let mut interrupts = Interrupts::catch()?;
    let Some(accepted) =
        interrupts.outlast(client.command::<Accepted>(Command::Prompt(prompt.into()))).await.transpose()?
    else {
        return Ok(Outcome::Cancelled.exit_code());
    };
    let format = args.format.get();
    if args.detach {
        let line = if format == Format::Json { serde_json::to_string(&accepted)? } else { accepted.thread };
        return stdio::out(line + "\n").map(|()| 0);
    }
    let follow = Follow {
        view: Some(View::new(format, Purpose::Run)),
        prompter,
        interrupts: Some(interrupts),
        env: Some(env),
        ..Follow::new(accepted.thread, accepted.after, Until::TurnEnds(accepted.turn))
    };
    Ok(follow.run(client).await?.exit_code())
}

/// A prompt with all but its content.
pub fn prompt_of(args: Flags) -> Result<Prompt> {
    Ok(Prompt {
        target: if args.latest { Target::Latest } else { args.thread.map_or(Target::New, Target::Named) },
        cwd: args.cwd.as_deref().map_or_else(context::cwd, context::absolute)?,
        cwd_chosen: args.cwd.is_some(),
        add_dirs: args.add_dir.iter().map(|dir| context::absolute(dir)).collect::<Result<_>>()?,
        agent: args.agent,
        allow: args.allow,
        allow_commands: args
            .allow_command
            .map(|patterns| patterns.into_iter().filter(|pattern| !pattern.trim().is_empty()).collect()),
        sandbox: (args.sandbox || args.no_sandbox).then_some(args.sandbox),
        budget: args.budget,
        choices: Choices { model: args.model, mode: args.mode, options: args.set.into_iter().collect() },
        system: args.system,
        role: args.role,
        mcp_configs: args
            .mcp_config
            .iter()
            .map(|file| if file.is_empty() { Ok(file.into()) } else { context::absolute(file.as_ref()) })
            .collect::<Result<_>>()?,
        remote_cwd: args.remote_cwd,
        meta: args.meta.unwrap_or_default(),
        fallback: args.fallback.map(|names| names.into_iter().filter(|name| !name.trim().is_empty()).collect()),
        wait_for_reset: args.wait_for_reset,
        on_ask: if args.deny_rest { OnAsk::DenyRest } else { OnAsk::Wait },
        timeout_ms: args.timeout,
        env: context::environment(),
        ..Prompt::default()
    })
}
