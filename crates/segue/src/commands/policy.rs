use segue_client::Client;
use segue_model::{
    Action, Allow, Ask, Command, Effect, Explanation, PolicyInfo, PolicyQuestion, Result, Retrial, StatedRule,
};

use super::run::prompt_of;
use crate::args::Flags;
use crate::args::policy::{Deed, Policy, Question};
use crate::view::{self, Paint};
use crate::{context, stdio};

pub async fn policy(mut client: Client, args: Policy) -> Result<()> {
    let Policy { command, thread, latest, agent, allow, allow_command, json } = args;
    let under = prompt_of(Flags { thread, latest, agent, allow, allow_command, ..Flags::default() })?;
    let (asking, json) = (|question| Command::Policy { under: under.into(), question }, json.json);
    match command.unwrap_or(Question::List) {
        Question::List => list(client.command(asking(PolicyQuestion::List)).await?, json),
        Question::Explain(deed) => {
            let explanation = client.command(asking(PolicyQuestion::Explain { ask: ask_of(deed).into() })).await?;
            if json { stdio::json(&explanation) } else { explain(explanation) }
        }
        Question::Try { file } => {
            let retrials: Vec<Retrial> =
                client.command_on(&context::absolute(&file)?, |file| asking(PolicyQuestion::Try { file })).await?;
            if json { stdio::json(&retrials) } else { retry(&retrials) }
        }
        Question::Rm { number } => {
            let removed: StatedRule = client.command(asking(PolicyQuestion::Remove { number })).await?;
            view::tell(&format!("Removed: {}.", removed.rule));
            Ok(())
        }
    }
}

fn ask_of(Deed { line, read, write, fetch, tool }: Deed) -> Ask {
    let action = [(&read, Action::Read), (&write, Action::Write), (&fetch, Action::Fetch), (&tool, Action::Tool)]
        .into_iter()
        .find(|(given, _)| given.is_some());
    Ask {
        action: action.map_or(Action::Run, |(_, action)| action),
        title: [&read, &write, &fetch].into_iter().flatten().cloned().collect(),
        command: Some(line.join(" ")).filter(|_| !line.is_empty()),
        paths: read.into_iter().chain(write).collect(),
        urls: fetch.into_iter().collect(),
        tool,
        ..Ask::default()
    }
}

fn list(PolicyInfo { rules, settings, caveats }: PolicyInfo, json: bool) -> Result<()> {
    caveats.iter().for_each(|caveat| view::tell(caveat));
    if json {
        return stdio::json(&rules);
    }
    let row = |(StatedRule { rule, source }, number): (StatedRule, u32)| {
        [number.to_string(), rule.to_string(), source.to_string(), rule.reason.unwrap_or_default()]
    };
    view::table(
        ["N", "RULE", "FROM", "REASON"],
        rules.into_iter().zip(1..).map(row).collect(),
        "There are no rules. Write them as [[rules]] with: segue config edit",
    )?;
    let rest = match settings.allow {
        Allow::Read => "reading and read-only commands pass inside the root, but for secrets, and all else is asked",
        Allow::Edit => {
            "reading, writing and read-only commands pass inside the root, but for secrets and what could run later, and all else is asked"
        }
        Allow::All => "all else passes",
    };
    view::tell(&format!(
        "Where no rule matches, under --allow {}, {rest}. That holds {}.",
        settings.allow, settings.enforcement
    ));
    Ok(())
}

fn painted(effect: Effect, paint: Paint) -> String {
    let word = format!("{:5}", effect.to_string());
    match effect {
        Effect::Allow => paint.green(&word),
        Effect::Ask => paint.yellow(&word),
        Effect::Deny => paint.red(&word),
    }
}

fn explain(Explanation { effect, findings, .. }: Explanation) -> Result<()> {
    let paint = Paint::of(std::io::stdout());
    let line = |finding: &segue_model::Finding| {
        format!(
            "  {} {}  {}\n",
            painted(finding.effect, paint),
            view::one_line(&finding.part, 200),
            paint.dim(&finding.rule)
        )
    };
    stdio::out(format!("{}\n{}", paint.bold(&effect.to_string()), findings.iter().map(line).collect::<String>()))
}

fn retry(retrials: &[Retrial]) -> Result<()> {
    let row = |Retrial { ask, approved, effect, rule, .. }: &Retrial| {
        let answer = approved.map_or("none", |approved| if approved { "yes" } else { "no" });
        [answer.into(), effect.to_string(), ask.subject().to_owned(), rule.clone()]
    };
    view::table(["ANSWER", "NOW", "ASK", "WHY"], retrials.iter().map(row).collect(), "This project has had no asks.")?;
    let count = |effect, approved: Option<bool>| {
        retrials
            .iter()
            .filter(|retrial| retrial.effect == effect && (approved.is_none() || retrial.approved == approved))
            .count()
    };
    let [allowed, denied] = [Effect::Allow, Effect::Deny].map(|effect| count(effect, None));
    let (refused, approved) = (count(Effect::Allow, Some(false)), count(Effect::Deny, Some(true)));
    view::tell(&format!(
        "Of {}, it would allow {allowed} ({refused} of them refused at the time) and deny {denied} ({approved} of them approved).",
        view::count(retrials.len(), "ask")
    ));
    Ok(())
}
