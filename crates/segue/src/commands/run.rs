use segue_client::Client;
use segue_model::{Accepted, Choices, ErrorKind, OnAsk, Outcome, Prompt, Result, Target};
use serde_json::Value;

use super::report::Report;
use super::{input, install};
use crate::args::{Flags, Format, Run};
use crate::follow::{Follow, Interrupts, Until};
use crate::prompter::Prompter;
use crate::view::{Purpose, View};
use crate::{context, stdio};

pub async fn run(mut client: Client, args: Run) -> Result<u8> {
    let (report, mut accepted) = (Report::open(args.report.as_deref())?, None);
    let ran = async {
        let cwd = args.flags.cwd.as_deref().map_or_else(context::cwd, context::at_daemon)?;
        let content = input::content(&args.prompt, &args.flags.file, &cwd)?;
        match turn(client.twin(), args.clone(), content.clone(), &mut accepted).await {
            Err(error)
                if error.kind == ErrorKind::NotFound
                    && install::offer(&mut client, args.flags.agent.as_deref()).await? =>
            {
                turn(client.twin(), args, content, &mut accepted).await
            }
            ended => ended,
        }
    };
    let result = ran.await;
    Report::close(report, client, accepted, result).await
}

/// Settles who answers the asks of what is about to start, and returns the terminal if that does.
pub fn attend(prompt: &mut Prompt, is_detached: bool) -> Option<Prompter> {
    let is_asked_here = prompt.on_ask == OnAsk::Wait && !is_detached;
    let prompter = is_asked_here.then(Prompter::open).flatten();
    if is_asked_here && prompter.is_none() {
        prompt.on_ask = OnAsk::Reject;
    }
    prompt.detached = is_detached;
    prompter
}

pub async fn turn(mut client: Client, args: Run, content: Vec<Value>, begun: &mut Option<Accepted>) -> Result<u8> {
    let mut prompt = prompt_to_thread(&mut client, args.flags).await?;
    let prompter = attend(&mut prompt, args.detach);
    let prompt = Prompt {
        // Steering means a turn that is running, so without a name it goes to the latest thread.
        target: if args.steer && prompt.target == Target::New { Target::Latest } else { prompt.target },
        content,
        steer: args.steer,
        worktree: args.worktree,
        check: args.checking.check,
        retries: args.checking.retries,
        ..prompt
    };
    let env = prompt.env.clone();
    // From before the prompt is sent, so that no Ctrl-C can leave the turn running unseen.
    let mut interrupts = Interrupts::catch()?.or_termination(args.report.is_some())?;
    let Some(accepted) = interrupts.outlast(super::speech::send(&mut client, prompt)).await.transpose()? else {
        return Ok(Outcome::Cancelled.exit_code());
    };
    let (format, accepted) = (args.format.get(), begun.insert(accepted).clone());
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

pub async fn prompt_to_thread(client: &mut Client, mut flags: Flags) -> Result<Prompt> {
    if flags.cwd.is_none() {
        context::widen(client, &mut flags.thread).await?;
    }
    prompt_of(flags)
}

/// A prompt with all but its content.
pub fn prompt_of(args: Flags) -> Result<Prompt> {
    Ok(Prompt {
        target: if args.latest { Target::Latest } else { args.thread.map_or(Target::New, Target::Named) },
        cwd: args.cwd.as_deref().map_or_else(context::cwd, context::at_daemon)?,
        cwd_chosen: args.cwd.is_some(),
        add_dirs: args.add_dir.iter().map(|dir| context::at_daemon(dir)).collect::<Result<_>>()?,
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
            .map(|file| if file.is_empty() { Ok(file.into()) } else { context::at_daemon(file.as_ref()) })
            .collect::<Result<_>>()?,
        remote_cwd: args.remote_cwd,
        meta: args.meta.unwrap_or_default(),
        fallback: args.fallback.map(|names| names.into_iter().filter(|name| !name.trim().is_empty()).collect()),
        wait_for_reset: args.wait_for_reset,
        on_ask: if args.deny_rest { OnAsk::DenyRest } else { OnAsk::Wait },
        timeout_ms: args.timeout,
        trust: args.trust.is_given,
        env: context::environment(),
        ..Prompt::default()
    })
}
