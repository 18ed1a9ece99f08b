//! Decides how a turn ended, from all that the agent showed and not only from what it claims.

use std::sync::LazyLock;

use regex_lite::Regex;
use segue_acp::{RpcError, code};
use segue_model::{Ending, Outcome, head, tail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::preset::Preset;

const DETAIL_BYTES: usize = 2000;

/// What a turn has produced so far.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The prompt is one of the agent's own commands, which may rightly say nothing.
    pub local_command: bool,
    said: bool,
    acted: bool,
    worked: bool,
    /// The last thing that happened was a tool call.
    after_tool: bool,
    /// Segue or a person said no to something.
    pub rejected: bool,
    /// The agent's last word on a failed call to its model, if the model has not been heard since.
    retry: Option<String>,
    /// The text that followed an alarm.
    alarm: Option<String>,
    /// The last chunk, if it reads like the agent's own error, and whether anything came before it.
    suspect: Option<(String, bool)>,
}

impl Evidence {
    /// Whether [`Self::text`] still has anything to learn, which spares most chunks from being unescaped.
    pub fn wants_text(&self, preset: &Preset) -> bool {
        !self.said
            || self.after_tool
            || self.retry.is_some()
            || self.alarm.is_some()
            || self.suspect.is_some()
            || !preset.failure.error_notes.is_empty()
    }

    pub fn text(&mut self, text: &str, preset: &Preset) {
        if let Some(alarm) = &mut self.alarm {
            alarm.push_str(head(text, DETAIL_BYTES.saturating_sub(alarm.len())));
        } else if preset.failure.error_notes.iter().any(|start| text.starts_with(start))
            || (!preset.is_studied() && !self.has_acted() && !self.said && is_http_failure(text))
        {
            self.suspect = Some((head(text, DETAIL_BYTES).to_owned(), self.said || self.after_tool));
        } else if !text.trim().is_empty() {
            (self.said, self.after_tool, self.retry, self.suspect) = (true, false, None, None);
        }
    }

    pub fn tool_call(&mut self, completed: bool) {
        self.acted = true;
        self.worked |= completed;
        (self.after_tool, self.retry, self.suspect) = (true, None, None);
    }

    pub fn retrying(&mut self, words: &str) {
        self.retry = Some(head(words, DETAIL_BYTES).to_owned());
    }

    /// Whether the agent has begun any tool call, after which the prompt must never be sent again.
    pub fn has_acted(&self) -> bool {
        self.acted
    }

    /// Output that cannot be the agent's own report of an error.
    pub fn has_answered(&self) -> bool {
        self.said || self.acted
    }

    pub fn has_output(&self) -> bool {
        self.said || self.acted || self.suspect.is_some()
    }

    /// Notes an error that a chunk carries in its `_meta`.
    pub fn meta(&mut self, meta: &Value) {
        if let Some(words) = error_in(meta, 0) {
            self.alarm.get_or_insert(format!("{words}: "));
        }
    }

    pub fn raise_alarm(&mut self) {
        self.alarm.get_or_insert_default();
    }

    /// The failure that the agent was retrying when time ran out, if it is one that waiting would not have mended.
    pub fn known_obstacle(&self) -> Option<Ending> {
        let words = self.retry.as_deref()?;
        Some(Ending::because(classify(words)?, words))
    }

    /// Judges a reply to the prompt. `model_answered` tells whether any tokens were counted.
    pub fn judge(&self, reply: &Value, model_answered: bool, stderr: &str, preset: &Preset) -> Ending {
        let stop_reason = reply["stopReason"].as_str().unwrap_or_default();
        // A model may well begin its only words with "Error: ", but then its tokens were counted.
        let stated = self.suspect.as_ref().filter(|(_, preceded)| *preceded || !model_answered).map(|(words, _)| words);
        let error = self.alarm.as_ref().or(stated).cloned().or_else(|| error_in(&reply["_meta"], 0));
        let stopped = || format!("the agent stopped with `{stop_reason}`");
        match (stop_reason, error) {
            // This is how some agents take a rejection.
            ("cancelled", _) if self.rejected => self.judge_output(stderr, preset),
            (_, Some(words)) => self.failure(&words, Outcome::Failed),
            ("max_tokens" | "length", _) => {
                Ending::because(Outcome::Truncated, "the model reached its limit of output tokens")
            }
            ("max_turn_requests", _) => {
                Ending::because(Outcome::Truncated, "the agent reached its limit of model requests")
            }
            ("refusal" | "content_filter", _) => Ending::because(Outcome::Refused, "the agent refused to go on"),
            ("cancelled" | "canceled", _) => Ending::because(Outcome::Cancelled, "the agent cancelled the turn itself"),
            _ if MISHAPS.iter().any(|word| stop_reason.contains(word)) => {
                let outcome = classify(stop_reason).unwrap_or(Outcome::Failed);
                self.failure(&stopped(), outcome)
            }
            _ if self.retry.is_some() => {
                self.failure("the agent gave up retrying a call to its model", Outcome::Failed)
            }
            _ => self.judge_output(stderr, preset),
        }
    }

    fn judge_output(&self, stderr: &str, preset: &Preset) -> Ending {
        let said = self.said || self.suspect.is_some();
        let detail = match (said || self.worked || self.local_command, preset.failure.hidden) {
            _ if said && !self.after_tool => return Ending::new(Outcome::Done),
            _ if self.rejected && self.after_tool && !self.worked => {
                let ending = Ending::because(Outcome::Empty, "the agent stopped when its request was rejected");
                return ending.hint("Tell it how to go on, or allow more: segue run -c PROMPT");
            }
            (true, false) => return from_stderr(stderr).unwrap_or(Ending::new(Outcome::Done)),
            (false, false) => "the agent ended the turn without saying or doing anything",
            (_, true) => "the agent ended the turn without an answer, which is all that it shows when its model fails",
        };
        from_stderr(stderr).unwrap_or_else(|| Ending::because(Outcome::Empty, detail))
    }

    /// Judges an error from any method. Codes mislead, so the words count for more.
    pub fn judge_error(&self, error: &RpcError, stderr: &str) -> Ending {
        let said = |value: &Value| value.as_str().filter(|text| !error.message.contains(*text)).map(str::to_owned);
        let data = &error.data;
        let more = [&data["details"], &data["message"], data]
            .into_iter()
            .find(|value| value.is_string())
            .map_or_else(|| (!data.is_null()).then(|| data.to_string()), said);
        let words = more.map_or(error.message.clone(), |more| format!("{}: {more}", error.message));
        let own = classify(&format!("{} {} {data}", error.code.max(0), error.message));
        // A spent quota may arrive as a bare request to sign in.
        let around =
            || self.known_obstacle().or_else(|| from_stderr(stderr)).filter(|found| found.outcome == Outcome::Limit);
        match own {
            Some(Outcome::Limit) => Ending::because(Outcome::Limit, head(&words, DETAIL_BYTES)),
            _ if error.code == code::SIGN_IN => match around() {
                Some(Ending { detail: Some(detail), .. }) => {
                    Ending::because(Outcome::Limit, format!("{words}: {detail}"))
                }
                _ => Ending::because(Outcome::SignIn, head(&words, DETAIL_BYTES)),
            },
            own => self.failure(&words, own.unwrap_or(Outcome::Failed)),
        }
    }

    fn failure(&self, words: &str, otherwise: Outcome) -> Ending {
        let words = Some(words.trim()).filter(|words| !words.is_empty());
        let words = words.or(self.retry.as_deref()).unwrap_or("the agent reported an error");
        let outcome = classify(words).or_else(|| classify(self.retry.as_deref()?)).unwrap_or(otherwise);
        Ending::because(outcome, head(words, DETAIL_BYTES))
    }
}

/// Parts of stop reasons that are not in the protocol, yet plainly no success. Any other is judged by the output.
const MISHAPS: [&str; 7] = ["error", "fail", "abort", "timeout", "interrupt", "limit", "quota"];

/// Whether text has the form in which programs, and not models, state a failed request: a status, perhaps its reason
/// phrase, and then a colon, a JSON body or nothing.
fn is_http_failure(text: &str) -> bool {
    static FORM: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^(HTTP|API Error:) [45]\d\d( [A-Z][A-Za-z]*){0,4}(:| ?\{|\.*\s*$)").ok());
    text.starts_with(['H', 'A']) && FORM.as_ref().is_some_and(|form| form.is_match(text))
}

/// A sign-in failure or a limit in the last line of stderr that speaks of an error.
pub fn from_stderr(stderr: &str) -> Option<Ending> {
    let speaks_of_error =
        |line: &&str| ["error", "fail", "fatal", "please"].iter().any(|word| line.to_lowercase().contains(word));
    let line = tail(stderr, DETAIL_BYTES).lines().rev().take(5).find(speaks_of_error)?;
    Some(Ending::because(classify(line)?, line.trim()))
}

/// Tells a limit from a sign-in failure, in words that are already known to be an error.
fn classify(words: &str) -> Option<Outcome> {
    static RULES: LazyLock<Vec<(Regex, Outcome)>> = LazyLock::new(|| {
        // Not the line number in `file.js:429:7`, nor part of a path or an id.
        let status = |codes| format!(r#"(^|[\s(\["'=]|":)({codes})($|[\s)\]"',}}]|[.:](\s|$))"#);
        let limit = "rate.?limit|quota|usage.?limit|too many requests|resource.?exhausted|credit balance\
            |insufficient.?(credit|balance|fund)|(hit|reached) your .{0,20}limit|out of credits";
        let sign_in = r"unauthori[sz]ed|unauthenticated|authenticat|auth.?(error|required)|api.?key|\b(log|sign)(ged|ed)?.?in\b|token.{0,20}expired";
        [
            (status("429|402"), Outcome::Limit),
            (status("401"), Outcome::SignIn),
            (limit.into(), Outcome::Limit),
            (sign_in.into(), Outcome::SignIn),
        ]
        .into_iter()
        .filter_map(|(pattern, outcome)| Some((Regex::new(&format!("(?i){pattern}")).ok()?, outcome)))
        .collect()
    });
    RULES.iter().find(|(pattern, _)| pattern.is_match(head(words, 4 * DETAIL_BYTES))).map(|(_, outcome)| *outcome)
}

/// An error that a reply hides in its `_meta`, under any vendor's prefix.
fn error_in(meta: &Value, depth: u8) -> Option<String> {
    meta.as_object().filter(|_| depth < 3)?.iter().find_map(|(key, value)| {
        let name = key.rsplit(['/', '.']).next().unwrap_or_default().replace('_', "").to_lowercase();
        match value {
            _ if !matches!(name.as_str(), "error" | "errormessage" | "iserror") => error_in(value, depth + 1),
            Value::String(text) if !text.is_empty() => Some(text.clone()),
            Value::Object(fields) if !fields.is_empty() => Some(value.to_string()),
            Value::Bool(true) => Some(meta.to_string()),
            _ => None,
        }
    })
}

/// What to do next about an ending.
pub fn advice(outcome: Outcome, agent: &str, preset: &Preset) -> Option<String> {
    let advice = match outcome {
        Outcome::SignIn => {
            let by_hand = preset.sign_in.as_ref().map(|words| format!("{words} Or sign")).unwrap_or("Sign".into());
            return Some(format!("{by_hand} in with: segue agents login {agent}"));
        }
        Outcome::Limit => "Wait for the limit to reset, or choose another agent with -a.",
        Outcome::Empty => {
            return Some(format!(
                "`segue doctor {agent}` checks that it works, and `segue show --wire` shows what it sent."
            ));
        }
        Outcome::Truncated => "Ask it to go on: segue run -c \"continue\"",
        Outcome::Refused => "Rephrase the prompt, or choose another agent with -a.",
        Outcome::Failed | Outcome::Crashed => "The thread is kept. Try again with: segue run -c PROMPT",
        _ => return None,
    };
    Some(advice.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn errors_are_classified_by_code_message_and_data_together() {
        let cases = [
            (-32000, "Authentication required", json!(null), Outcome::SignIn),
            (-32000, "Quota exceeded", json!(null), Outcome::Limit),
            (401, "{}", json!(null), Outcome::SignIn),
            (429, "slow down", json!(null), Outcome::Limit),
            (-32603, "Internal error", json!({"details": "401 bad"}), Outcome::SignIn),
            (-32603, "Internal error", json!({"statusCode": 429}), Outcome::Limit),
            (-32603, "Internal error", json!({"errorKind": "rate_limit"}), Outcome::Limit),
            (-32603, "Internal error", json!({"codexErrorInfo": "usageLimitExceeded"}), Outcome::Limit),
            (-32603, "Internal error", json!("Invalid API key"), Outcome::SignIn),
            (-32603, "Internal error: failure 401", json!({"errorName": "APIError"}), Outcome::SignIn),
            (-32603, "Internal error: API Error: 400 bad", json!({"errorKind": "unknown"}), Outcome::Failed),
            (-32603, "TypeError at agent.js:429:7 in /tmp/401/x, id a-429-b", json!(null), Outcome::Failed),
            (-32603, "no such design in the catalog input", json!(null), Outcome::Failed),
        ];
        for (code, message, data, expected) in cases {
            let ending = Evidence::default().judge_error(&RpcError { code, message: message.into(), data }, "");
            assert_eq!(ending.outcome, expected, "{message}");
            assert!(ending.detail.unwrap().starts_with(message));
        }
    }

    #[test]
    fn an_error_in_prose_is_told_from_a_model_that_talks_about_one() {
        let judge = |agent, chunks: &[&str], model_answered| {
            let (preset, mut evidence) = (Preset::or_plain(Some(agent)), Evidence::default());
            chunks.iter().for_each(|chunk| evidence.text(chunk, preset));
            evidence.judge(&json!({"stopReason": "end_turn"}), model_answered, "", preset).outcome
        };
        assert_eq!(judge("copilot", &["Error: 429 slow down"], false), Outcome::Limit);
        assert_eq!(judge("copilot", &["Let me see.", "Error: 400 bad"], true), Outcome::Failed);
        assert_eq!(judge("copilot", &["Error: 429 means too many requests"], true), Outcome::Done);
        assert_eq!(judge("copilot", &["Error: ", "that is what it prints"], false), Outcome::Done);
        assert_eq!(judge("claude", &["Error: 429 slow down"], false), Outcome::Done);
        assert_eq!(judge("unknown", &["HTTP 400 Bad Request: {}"], false), Outcome::Failed);
        assert_eq!(judge("unknown", &["HTTP 429 Too Many Requests means that you must wait."], false), Outcome::Done);
        assert_eq!(judge("unknown", &["HTTP 429", " means that you must wait."], false), Outcome::Done);
    }

    #[test]
    fn an_agent_that_hides_failures_must_close_with_words() {
        let judge = |agent| {
            let (preset, mut evidence) = (Preset::or_plain(Some(agent)), Evidence::default());
            evidence.text("Editing.", preset);
            evidence.tool_call(true);
            evidence.judge(&json!({"stopReason": "end_turn"}), false, "", preset).outcome
        };
        assert_eq!((judge("pi"), judge("claude")), (Outcome::Empty, Outcome::Done));
    }
}
