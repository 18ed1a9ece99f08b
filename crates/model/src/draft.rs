use crate::{Actor, Event, Topic};

/// Joined chunks stop growing here, so that one long message does not become one huge event.
const JOIN_LIMIT: usize = 64 << 10;
const CHUNK_END: &str = r#""}}"#;

/// An event that is not yet in the log.
#[derive(Debug)]
pub struct Draft {
    pub actor: Actor,
    pub turn: Option<u32>,
    /// A JSON object on one line, whose first field is `type`.
    pub json: String,
    /// The same in typed form, for Segue's own events, which the views are made from.
    pub event: Option<Event>,
}

/// The events of one commit.
#[derive(Debug, Default)]
pub struct Drafts {
    /// The turn that new events belong to.
    pub turn: Option<u32>,
    list: Vec<Draft>,
    /// The kind and message id of the last draft, while it is a text chunk that the next may join.
    open_chunk: Option<(&'static str, String)>,
}

impl Drafts {
    pub fn push(&mut self, actor: Actor, event: Event) {
        self.push_in(self.turn, actor, event);
    }

    pub fn push_in(&mut self, turn: Option<u32>, actor: Actor, event: Event) {
        // Only a path that is not Unicode can fail here, and those are refused where they enter.
        let json = serde_json::to_string(&event).unwrap_or_else(|_| r#"{"type":"unreadable"}"#.into());
        self.add(Draft { actor, turn, json, event: Some(event) });
    }

    pub fn note(&mut self, topic: Topic, text: impl Into<String>) {
        self.push(Actor::Segue, Event::Note { topic, text: text.into() });
    }

    /// Adds an agent's update, already in the form that [`Draft::json`] asks for.
    pub fn push_update(&mut self, json: String) {
        self.add(Draft { actor: Actor::Agent, turn: self.turn, json, event: None });
    }

    /// Adds text to a message. `message_id` is JSON, and `escaped` is the inside of a JSON string.
    pub fn push_text(&mut self, kind: &'static str, message_id: &str, escaped: &str) {
        let continues = self.open_chunk.as_ref().is_some_and(|(open, id)| *open == kind && id == message_id);
        if let Some(last) = self.list.last_mut()
            && continues
            && last.turn == self.turn
            && last.json.len() < JOIN_LIMIT
        {
            last.json.truncate(last.json.len() - CHUNK_END.len());
            last.json.push_str(escaped);
            last.json.push_str(CHUNK_END);
            return;
        }
        self.push_update(format!(
            r#"{{"type":"{kind}","messageId":{message_id},"content":{{"type":"text","text":"{escaped}{CHUNK_END}"#
        ));
        self.open_chunk = Some((kind, message_id.to_owned()));
    }

    pub fn add(&mut self, draft: Draft) {
        self.open_chunk = None;
        self.list.push(draft);
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Segue's own events, each with its turn.
    pub fn events(&self) -> impl Iterator<Item = (Option<u32>, &Event)> {
        self.list.iter().filter_map(|draft| Some((draft.turn, draft.event.as_ref()?)))
    }

    pub fn take(&mut self) -> Vec<Draft> {
        self.open_chunk = None;
        std::mem::take(&mut self.list)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_neighbours_in_one_message_are_joined() {
        let mut drafts = Drafts::default();
        drafts.push_text("agent_message_chunk", "1", "a");
        drafts.push_text("agent_message_chunk", "1", r"b\n");
        drafts.push_text("agent_thought_chunk", "1", "c");
        drafts.push_text("agent_thought_chunk", "2", "d");
        drafts.note(Topic::Other, "between");
        drafts.push_text("agent_thought_chunk", "2", "e");
        let texts: Vec<_> = (drafts.take().iter())
            .map(|draft| serde_json::from_str::<serde_json::Value>(&draft.json).unwrap())
            .map(|event| event["content"]["text"].as_str().unwrap_or("-").to_owned())
            .collect();
        assert_eq!(texts, ["ab\n", "c", "d", "-", "e"]);
    }
}
