//! What becomes of each `session/update`.

use segue_acp::Fields;
use segue_model::{Allow, Topic};
use serde_json::Value;

use super::opening::REPLAY_QUIET;
use super::{LATE_TEXT_QUIET, Out, Phase, Session, Signal};
use crate::{lift, mask};

const MESSAGE: &str = "agent_message_chunk";
const THOUGHT: &str = "agent_thought_chunk";
const MAX_SLASH_COMMANDS: usize = 200;

impl Session {
    pub(super) fn update(&mut self, update: &Fields, out: &mut Out) -> Option<Signal> {
        let kind = update.text("sessionUpdate").unwrap_or_default();
        if !matches!(&*kind, MESSAGE | THOUGHT | "user_message_chunk" | "tool_call" | "tool_call_update" | "plan") {
            self.status(&kind, update, out);
            return None;
        }
        let heard = std::mem::replace(&mut self.heard, out.now);
        let quiet = self.quiet();
        match &mut self.phase {
            Phase::Settling { quiet_at, .. } => *quiet_at = out.now + quiet,
            // Text that trails a reply this closely was cut from it, so later turns wait for theirs.
            Phase::Ready
                if self.settle == 0 && kind == MESSAGE && self.prompted && out.now < heard + LATE_TEXT_QUIET =>
            {
                self.settle = LATE_TEXT_QUIET;
            }
            Phase::Opening { replayed, .. } => *replayed = true,
            Phase::Replaying { quiet_at, replayed, .. } => (*quiet_at, *replayed) = (out.now + REPLAY_QUIET, true),
            _ => {}
        }
        match &*kind {
            // The log already has what is being replayed.
            _ if !self.prompted && self.reopened => {}
            MESSAGE | THOUGHT if !self.prompted => self.diagnostic(&text_of(update).unwrap_or_default(), out),
            MESSAGE => self.chunk(MESSAGE, update, out),
            THOUGHT => self.chunk(THOUGHT, update, out),
            "plan" => out.drafts.push_update(lift::plan(update)),
            "user_message_chunk" => out.drafts.push_update(lift::other(&kind, update)),
            _ => return self.tool_call(update, out),
        }
        None
    }

    fn chunk(&mut self, kind: &'static str, update: &Fields, out: &mut Out) {
        let rules = self.rules();
        if let Some(meta) = update.raw("_meta").filter(|meta| kind == MESSAGE && meta.get().contains("rror")) {
            self.evidence.meta(&serde_json::from_str(meta.get()).unwrap_or_default());
        }
        let is_evidence = kind == MESSAGE && self.evidence.wants_text(rules);
        if is_evidence || self.banner.is_some() || !rules.failure.retry_notes.is_empty() || !rules.asides.is_empty() {
            // An image is an answer too.
            let text = text_of(update).unwrap_or_else(|| "content".into());
            if self.banner.take_if(|banner| *banner == text).is_some() {
                return self.diagnostic(&text, out);
            }
            if rules.failure.retry_notes.iter().any(|start| text.trim_start().starts_with(start)) {
                return self.retrying(text.trim(), out);
            }
            let busy = !self.calls.is_empty() || self.evidence.rejected;
            if busy && rules.asides.iter().any(|start| text.starts_with(start)) {
                return self.diagnostic(&text, out);
            }
            if is_evidence {
                self.evidence.text(&text, rules);
            }
        }
        let id = self.messages.of(kind, update);
        match lift::plain_text(update) {
            Some(escaped) => out.drafts.push_text(kind, id, escaped),
            None => out.drafts.push_update(lift::chunk(kind, id, update)),
        }
    }

    fn retrying(&mut self, words: &str, out: &mut Out) {
        let words = mask(segue_model::head(words, 2000), out.env);
        self.evidence.retrying(&words);
        out.drafts.note(Topic::Retry, words);
    }

    fn tool_call(&mut self, update: &Fields, out: &mut Out) -> Option<Signal> {
        self.messages.end_message();
        out.drafts.push_update(lift::tool_call(update, self.rules()));
        let (id, status) = (update.text("toolCallId")?, update.text("status").unwrap_or_default());
        self.evidence.tool_call(status == "completed");
        match &*status {
            "completed" if self.allow < Allow::All => {
                return self.calls.complete(&id, update, self.rules()).map(|wish| Signal::Unasked(wish.into()));
            }
            "completed" | "failed" | "cancelled" => self.calls.forget(&id),
            _ => self.calls.progress(&id, update),
        }
        None
    }

    /// An update about the session rather than the conversation.
    fn status(&mut self, kind: &str, update: &Fields, out: &mut Out) {
        out.drafts.push_update(lift::other(kind, update));
        match kind {
            "current_mode_update" => self.modes.current = update.get("currentModeId"),
            "config_option_update" => self.modes.note_options(&update.get("configOptions").unwrap_or_default()),
            "available_commands_update" => {
                let commands: Vec<Fields> = update.get("availableCommands").unwrap_or_default();
                let names = commands.iter().filter_map(|command| command.get("name"));
                self.slash_commands = Some(names.take(MAX_SLASH_COMMANDS).collect());
            }
            _ => {}
        }
        let signs = &self.rules().failure;
        if signs.alarm.is_none() && signs.retry_meta.is_none() {
            return;
        }
        let meta: Value = update.get("_meta").unwrap_or_default();
        if let Some((alarm, value)) = signs.alarm.as_ref().and_then(|alarm| Some((alarm, meta.pointer(&alarm.at)?)))
            && *value == alarm.is
        {
            self.evidence.raise_alarm();
        }
        if let Some(words) = signs.retry_meta.as_ref().and_then(|at| meta.pointer(at)?.as_str()) {
            self.retrying(words, out);
        }
    }
}

fn text_of(update: &Fields) -> Option<String> {
    Fields::of(update.raw("content")?)?.get("text")
}
