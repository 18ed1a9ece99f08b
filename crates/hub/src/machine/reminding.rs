//! What a session is told of the user's memory, and of Segue's tools if it takes no MCP server.

use segue_memory::{Reader, Reminder};
use segue_model::{Event, ThreadInfo, Topic};
use serde_json::Value;

use super::Machine;

impl Machine {
    /// Reads the files while the agent starts, so that the prompt need not wait for them.
    pub(super) fn read_memory_ahead(&self, root: &std::path::Path) {
        let (hub, place) = (self.hub.clone(), self.hub.memory_place(segue_repo::locate(root).project));
        if place.has_any() {
            tokio::task::spawn_blocking(move || hub.with_memory(&place, |_| ()));
        }
    }

    /// `thread` has the live session as its own.
    pub(super) fn reminder(&mut self, thread: &ThreadInfo, content: &[Value]) -> Option<Event> {
        let agent = self.state.agent.as_ref()?;
        let (session, name) = (thread.session_on(&agent.settings.agent)?, agent.settings.agent.clone());
        let place = self.hub.memory_place(segue_repo::locate(&agent.settings.root).project);
        let (mut reminder, mut problems, budget) = (Reminder::default(), vec![], self.state.limits.memory_bytes);
        if budget > 0 && (place.has_any() || !session.memories.is_empty()) {
            // A session that joins late is mostly told just to go on, so the thread's goal counts too.
            let goal = Some(&*thread.title).filter(|_| session.knows == 0);
            let words =
                content.iter().filter_map(|block| block["text"].as_str()).map(|text| segue_model::head(text, 8 << 10));
            let prompt = goal.into_iter().chain(words.take(8)).collect::<Vec<_>>().join("\n");
            let (nothing, missed) = (Default::default(), self.state.turn.as_ref().is_some_and(|turn| turn.turned_away));
            let reader = Reader {
                has: if missed { &nothing } else { &session.memories },
                since: session.opened,
                prompt: &prompt,
                budget,
            };
            (reminder, problems) = self.hub.with_memory(&place, |view| (view.reminder(reader), view.problems()));
        }
        let tools = self
            .envs
            .get(&agent.process.env)
            .and_then(|env| agent.session.tools_by_shell(env))
            .filter(|_| session.knows == 0);
        let left_out = (reminder.left_out > 0).then(|| {
            format!("{} pinned memories are over limits.memory_bytes, and wait for later turns.", reminder.left_out)
        });
        for text in problems.into_iter().take(3).filter(|_| session.knows == 0).chain(left_out) {
            self.drafts.note(Topic::Fallback, text);
        }
        let text = tools.unwrap_or_default() + &reminder.text;
        (!text.is_empty()).then_some(Event::Reminded { agent: name, text, entries: reminder.entries })
    }
}
