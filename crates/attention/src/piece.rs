//! The things that are routed, and the words for each.

use std::path::PathBuf;

use segue_model::{Action, ContentKind, Delivery, InboxRow, Millis, OpenAsk, Outcome, PushMessage, head};

const TITLE_BYTES: usize = 200;
const BODY_BYTES: usize = 400;
const NAMED_IN_DIGEST: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct Piece {
    /// How it is given depends on the seat.
    pub delivery: Delivery,
    pub project: Option<PathBuf>,
    /// The job that its thread is a task of.
    pub job: Option<String>,
    pub time: Millis,
    /// It will be allowed unless someone says no, so every device is told at once.
    pub is_pressing: bool,
}

/// An outcome as the end of a sentence about an agent.
pub fn plainly(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Done | Outcome::Adopted => "has finished",
        Outcome::Crashed => "has crashed",
        Outcome::Interrupted => "was interrupted",
        Outcome::TimedOut => "ran out of time",
        Outcome::NeedsApproval => "stopped for lack of an approval",
        Outcome::SignIn => "needs you to sign in",
        Outcome::Limit => "has reached a limit",
        Outcome::Refused => "has refused",
        Outcome::Empty => "gave no answer",
        Outcome::Truncated => "was cut short",
        Outcome::CheckFailed => "failed its check",
        Outcome::Cancelled => "was stopped",
        Outcome::Failed => "has failed",
    }
}

/// What an ask is for, as a sentence. It comes from what would be done, and only failing that from the agent's title.
pub fn wish(open: &OpenAsk) -> String {
    let OpenAsk { ask, agent, .. } = open;
    let files = || {
        let with_folder =
            |path: &String| path.rmatch_indices('/').nth(1).map_or(&**path, |(at, _)| &path[at + 1..]).to_owned();
        let names: Vec<_> = ask.paths.iter().map(with_folder).collect();
        segue_model::some_of(&names)
    };
    let what = match ask.action {
        Action::Run if ask.command.is_some() => format!("wants to run: {}", ask.subject()),
        Action::Write if !ask.paths.is_empty() => format!("wants to change {}", files()),
        Action::Read if !ask.paths.is_empty() => format!("wants to read {}", files()),
        _ => format!("asks: {}", ask.subject()),
    };
    format!("{agent} {}.", head(&what, BODY_BYTES).trim_end_matches(['.', '?']))
}

impl Piece {
    pub fn new(id: String, kind: ContentKind, thread: Option<&str>, [title, body]: [&str; 2], time: Millis) -> Self {
        let card = PushMessage {
            title: head(title, TITLE_BYTES).into(),
            body: head(body, BODY_BYTES).into(),
            tag: id.clone(),
            path: thread.map_or("/#/inbox".into(), |thread| format!("/#/threads/{thread}")),
        };
        let (thread, speech, how) =
            (thread.map(Into::into), format!("{}. {}", card.title, card.body), Default::default());
        let delivery = Delivery { id, kind, thread, card, speech, image: None, patch: None, how };
        Self { delivery, project: None, job: None, time, is_pressing: false }
    }

    pub fn spoken_as(mut self, speech: String) -> Self {
        self.delivery.speech = speech;
        self
    }

    pub fn of(row: &InboxRow, project: Option<PathBuf>) -> Self {
        let id = row.id().to_owned();
        let piece = match row {
            InboxRow::Ask(open) => {
                let words = [&format!("{} is waiting", open.agent), open.ask.subject()];
                let mut piece = Self::new(id, ContentKind::Ask, Some(&open.thread), words, open.time);
                (piece.job, piece.is_pressing) = (open.job.clone(), open.ask.allows_at.is_some());
                piece.job.iter().for_each(|job| piece.delivery.card.path = format!("/#/jobs/{job}"));
                piece.spoken_as(wish(open))
            }
            InboxRow::Turn(turn) => {
                let kind = if turn.outcome == Outcome::Done { ContentKind::News } else { ContentKind::Failure };
                let words = [&*format!("{}: {}", turn.agent, turn.outcome), &turn.title];
                let speech = format!("{} {}: {}", turn.agent, plainly(turn.outcome), head(&turn.title, TITLE_BYTES));
                Self::new(id, kind, Some(&turn.thread), words, turn.time).spoken_as(speech)
            }
            InboxRow::Proposal(proposal) => {
                Self::new(id, ContentKind::News, None, ["Remember this?", &proposal.memory.text], proposal.time)
                    .spoken_as("A proposed memory is in the inbox.".into())
            }
        };
        Self { project, ..piece }
    }

    pub fn digest(held: &[&Self], time: Millis) -> Self {
        let kinds = [(ContentKind::Ask, "ask"), (ContentKind::Failure, "failure"), (ContentKind::News, "update")];
        let counts = kinds.into_iter().filter_map(|(kind, noun)| {
            let number = held.iter().filter(|piece| piece.delivery.kind == kind).count();
            (number > 0).then(|| segue_model::count(number, noun))
        });
        let title = format!("Held for you: {}", Vec::from_iter(counts).join(", "));
        let first: Vec<_> = held.iter().take(NAMED_IN_DIGEST).map(|piece| &*piece.delivery.speech).collect();
        Self::new(format!("digest-{time}"), ContentKind::Digest, None, [&title, &first.join("\n")], time)
    }
}
