//! What becomes of each `session/update`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_acp::Fields;
use segue_config::Counting;
use segue_model::{Action, Topic, Usage};
use serde::Deserialize;
use serde_json::Value;

use super::opening::REPLAY_QUIET;
use super::turn::LATE_TEXT_QUIET;
use super::{Out, Phase, Purpose, Session, Signal};
use crate::lift::{self, Lift};
use crate::mask;

const MESSAGE: &str = "agent_message_chunk";
const THOUGHT: &str = "agent_thought_chunk";
const MAX_SLASH_COMMANDS: usize = 200;
const MAX_SUBAGENTS: usize = 256;

/// Whether an update is part of the conversation, rather than about the session.
fn is_conversation(kind: &str) -> bool {
    ["agent_", "tool_call", "user_message", "plan", "terminal_"].iter().any(|start| kind.starts_with(start))
}

impl Session {
    pub(super) fn update(&mut self, session: Option<&str>, update: &Fields, out: &mut Out) -> Option<Signal> {
        let kind = update.text("sessionUpdate").unwrap_or_default();
        let subagent = session.filter(|session| self.subagents.iter().any(|known| known == session));
        let lift = Lift { version: self.version, subagent };
        if !is_conversation(&kind) {
            out.drafts.push_update(lift.other(&kind, update));
            let foreign =
                kind == "state_update" && session.zip(self.id.as_deref()).is_some_and(|(theirs, own)| theirs != own);
            return self.status(&kind, update, subagent.is_some() || foreign, out);
        }
        self.note_activity(&kind, out);
        match &*kind {
            _ if self.place.purpose == Purpose::Adopt => {
                if kind.starts_with("user_message") {
                    self.messages.end_message();
                }
                return self.conversation(&kind, update, lift, out);
            }
            // The log already has what is being replayed.
            _ if !self.prompted && self.reopened && !self.working => {}
            MESSAGE | THOUGHT if !self.prompted && !self.working => {
                self.diagnostic(&text_of(update).unwrap_or_default(), out)
            }
            _ => return self.conversation(&kind, update, lift, out),
        }
        None
    }

    fn conversation(&mut self, kind: &str, update: &Fields, lift: Lift, out: &mut Out) -> Option<Signal> {
        let subagent = lift.subagent;
        match kind {
            MESSAGE if subagent.is_none() => self.chunk(MESSAGE, update, lift, out),
            THOUGHT if subagent.is_none() => self.chunk(THOUGHT, update, lift, out),
            MESSAGE | THOUGHT => {
                out.drafts.push_update(lift.chunk(kind, update.raw("messageId").map_or("\"\"", |id| id.get()), update))
            }
            "tool_call" | "tool_call_update" => return self.tool_call(update, lift, out),
            "plan" => out.drafts.push_update(lift.plan(update)),
            "terminal_update" | "terminal_output_chunk" => self.terminal(kind, update, lift, out),
            _ => {
                if kind == "agent_message" && subagent.is_none() {
                    let blocks: Vec<Value> = update.get("content").unwrap_or_default();
                    blocks.iter().for_each(|block| {
                        self.evidence.text(block["text"].as_str().unwrap_or("content"), self.rules())
                    });
                }
                out.drafts.push_update(lift.other(kind, update));
            }
        }
        None
    }

    fn note_activity(&mut self, kind: &str, out: &Out) {
        let (heard, quiet) = (std::mem::replace(&mut self.heard, out.now), self.quiet());
        match &mut self.phase {
            Phase::Prompted(flight) if flight.behind_other_work && kind.starts_with("user_message") => {
                flight.behind_other_work = false
            }
            Phase::Settling { quiet_at, .. } => *quiet_at = out.now + quiet,
            // Text that trails a reply this closely was cut from it, so later turns wait for theirs.
            Phase::Ready
                if self.settle == 0
                    && kind == MESSAGE
                    && self.prompted
                    && !self.working
                    && out.now < heard + LATE_TEXT_QUIET =>
            {
                self.settle = LATE_TEXT_QUIET;
            }
            Phase::Opening(way) => way.replayed = true,
            Phase::Replaying { quiet_at, replayed, .. } => (*quiet_at, *replayed) = (out.now + REPLAY_QUIET, true),
            _ => {}
        }
    }

    fn chunk(&mut self, kind: &'static str, update: &Fields, lift: Lift, out: &mut Out) {
        let rules = self.rules();
        if let Some(meta) = update.raw("_meta") {
            self.chunk_meta(kind, meta.get());
        }
        let is_evidence = kind == MESSAGE && self.evidence.wants_text(rules);
        if is_evidence || self.banner.is_some() || !rules.failure.retry_notes.is_empty() || !rules.asides.is_empty() {
            // An image is an answer too.
            let text = text_of(update).unwrap_or_else(|| "content".into());
            let aside = (!self.calls.is_empty() || self.evidence.rejected)
                && rules.asides.iter().any(|start| text.starts_with(start));
            if aside || self.banner.take_if(|banner| *banner == text).is_some() {
                return self.diagnostic(&text, out);
            }
            if rules.failure.retry_notes.iter().any(|start| text.trim_start().starts_with(start)) {
                return self.retrying(text.trim(), out);
            }
            if is_evidence {
                self.evidence.text(&text, rules);
            }
        }
        let id = self.messages.of(kind, update);
        match lift::plain_text(update) {
            Some(escaped) => out.drafts.push_text(kind, id, escaped),
            None => out.drafts.push_update(lift.chunk(kind, id, update)),
        }
    }

    fn chunk_meta(&mut self, kind: &str, json: &str) {
        let meta = || serde_json::from_str::<Value>(json).unwrap_or_default();
        if kind == MESSAGE && json.contains("rror") {
            self.evidence.meta(&meta());
        }
        if self.counting() == Counting::Chunks {
            Usage::deserialize(&meta()["usage"]).into_iter().for_each(|usage| self.tokens.add(usage));
        }
    }

    fn retrying(&mut self, words: &str, out: &mut Out) {
        let words = mask(segue_model::head(words, 2000), out.env);
        self.evidence.retrying(&words);
        out.drafts.note(Topic::Retry, words);
    }

    fn tool_call(&mut self, update: &Fields, lift: Lift, out: &mut Out) -> Option<Signal> {
        self.messages.end_message();
        out.drafts.push_update(lift.tool_call(update, self.rules()));
        if update.text("kind").is_some_and(|kind| matches!(&*kind, "execute" | "other")) {
            self.first_command.get_or_insert(out.now);
        }
        let (id, status) = (update.text("toolCallId")?, update.text("status").unwrap_or_default());
        self.evidence.tool_call(status == "completed");
        if matches!(&*status, "completed" | "failed") {
            self.tokens.note_tool_call();
        }
        match &*status {
            "completed" if self.watched => {
                return self.calls.complete(&id, update, self.rules()).map(|ask| Signal::Unasked(ask.into()));
            }
            // A command that fails has run all the same, unless it was turned down.
            "failed"
                if self.watched
                    && !self.evidence.rejected
                    && (self.rules().never_asks || self.rules().unasked.contains(&Action::Run)) =>
            {
                let ran = self.calls.complete(&id, update, self.rules()).filter(|ask| ask.action == Action::Run);
                return ran.map(|ask| Signal::Unasked(ask.into()));
            }
            "completed" | "failed" | "cancelled" => self.calls.forget(&id),
            _ => self.calls.progress(&id, update),
        }
        None
    }

    /// The log holds a terminal's output as text, where version 2 has bytes in base64.
    fn terminal(&mut self, kind: &str, update: &Fields, lift: Lift, out: &mut Out) {
        let decoded = |holder: &Fields| STANDARD.decode(holder.text("data")?.as_bytes()).ok();
        let id = update.text("terminalId").unwrap_or_default();
        let (field, bytes) = match update.raw("output").and_then(Fields::of) {
            Some(snapshot) => ("output", decoded(&snapshot)),
            None => ("text", decoded(update)),
        };
        let text = bytes.map(|new| {
            let cut = self.cut_character.take_if(|(terminal, _)| *terminal == id).filter(|_| field == "text");
            let mut bytes = [cut.unwrap_or_default().1, new].concat();
            let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
            if unfinished > 0 {
                self.cut_character = Some((id.into_owned(), bytes.split_off(bytes.len() - unfinished)));
            }
            String::from_utf8_lossy(&bytes).into_owned()
        });
        out.drafts.push_update(lift.terminal(kind, update, field, text.as_deref()));
    }

    pub(super) fn note_commands(&mut self, commands: &Value) {
        if let Some(commands) = commands.as_array() {
            let names = commands.iter().filter_map(|command| Some(command["name"].as_str()?.to_owned()));
            self.slash_commands = Some(names.take(MAX_SLASH_COMMANDS).collect());
        }
    }

    /// An update about the session rather than the conversation.
    fn status(&mut self, kind: &str, update: &Fields, of_another_session: bool, out: &mut Out) -> Option<Signal> {
        match kind {
            "subagent_update" => {
                let new =
                    update.get("sessionId").filter(|id| !self.subagents.contains(id) && self.id.as_ref() != Some(id));
                self.subagents.extend(new);
                self.subagents.drain(..self.subagents.len().saturating_sub(MAX_SUBAGENTS));
            }
            _ if of_another_session => return None,
            "state_update" => return self.state_changed(update, out),
            "usage_update" => self.tokens.note(update.get("used"), &update.get("cost").unwrap_or_default()),
            "current_mode_update" => self.options.note_mode(update.get("currentModeId").unwrap_or_default()),
            "config_option_update" => {
                self.options.update(&update.get("configOptions").unwrap_or_default());
                self.watch_model(out);
            }
            "available_commands_update" => self.note_commands(&update.get("availableCommands").unwrap_or_default()),
            "session_info_update" if self.titles && update.raw("_meta").is_none() => {
                // Some agents take the start of the prompt, where Segue may have put instructions.
                let title = update.text("title").map(|title| segue_model::title_of(&title));
                return title.filter(|title| !title.is_empty() && !title.starts_with('<')).map(Signal::Titled);
            }
            _ => {}
        }
        let signs = &self.rules().failure;
        let meta: Value = update
            .get("_meta")
            .filter(|_| signs.alarm.is_some() || signs.retry_meta.is_some() || signs.limit.is_some())?;
        if signs.limit.as_ref().is_some_and(|limit| meta.pointer(&limit.at).is_some_and(|value| *value == limit.is)) {
            self.resets = crate::reset::reset_time(&meta.to_string(), out.now);
        }
        if signs.alarm.as_ref().is_some_and(|alarm| meta.pointer(&alarm.at).is_some_and(|value| *value == alarm.is)) {
            self.evidence.raise_alarm();
        }
        self.retrying(meta.pointer(signs.retry_meta.as_ref()?)?.as_str()?, out);
        None
    }
}

fn text_of(update: &Fields) -> Option<String> {
    Fields::of(update.raw("content")?)?.get("text")
}
