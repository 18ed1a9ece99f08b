//! What a tool call would do. Agents spread that over several updates and state it in different fields.

use std::collections::VecDeque;

use segue_acp::Fields;
use segue_model::{Ask, OptionKind, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lift::Diff;
use crate::preset::{CommandPlace, Preset};

/// Calls that never end are forgotten, oldest first, beyond this many.
const REMEMBERED: usize = 64;

const PATH_KEYS: [&str; 17] = [
    "absolute_path",
    "destination",
    "dir_path",
    "fileName",
    "filePath",
    "file_path",
    "filepath",
    "from",
    "newPath",
    "new_path",
    "notebook_path",
    "oldPath",
    "old_path",
    "path",
    "source",
    "target",
    "to",
];
const PATCH_PATH_LINES: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Intent {
    Read,
    Write,
    Execute,
    Think,
    Question,
    Other,
}

/// Something that an agent wants to do, or has done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    pub intent: Intent,
    pub ask: Ask,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Call {
    id: String,
    kind: String,
    title: String,
    paths: Vec<String>,
    command: Option<String>,
    patch: Option<String>,
    text: Option<String>,
    input: Option<String>,
}

/// The tool calls that are open.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    open: VecDeque<Call>,
    /// Ids of calls that came before Segue's policy.
    asked: VecDeque<String>,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Notes an update of a call that is still going.
    pub fn progress(&mut self, id: &str, update: &Fields) {
        let mut call = self.take(id).unwrap_or_else(|| Call::new(id));
        call.learn(update);
        remember(&mut self.open, call);
    }

    pub fn forget(&mut self, id: &str) {
        self.take(id);
    }

    /// Notes that a call has completed. Returns it if it changed something without having asked.
    pub fn complete(&mut self, id: &str, update: &Fields, preset: &Preset) -> Option<Wish> {
        let mut call = self.take(id).unwrap_or_else(|| Call::new(id));
        if self.asked.iter().any(|asked| asked == id) {
            return None;
        }
        call.learn(update);
        Some(call.into_wish(preset)).filter(|wish| matches!(wish.intent, Intent::Write | Intent::Execute))
    }

    /// A rejected call is watched, in case it completes all the same.
    pub fn reject(&mut self, ask: &Ask, writes: bool) {
        let Some(id) = &ask.tool_call_id else { return self.asked.clear() };
        self.asked.retain(|asked| asked != id);
        if writes && self.open.iter().all(|call| call.id != *id) {
            let (kind, title, paths) = ("edit".into(), ask.title.clone(), ask.paths.clone());
            remember(&mut self.open, Call { kind, title, paths, ..Call::new(id) });
        }
    }

    /// A callback does not say which call it serves, so it vouches for all that are open.
    pub fn note_callback(&mut self) {
        for call in &self.open {
            if !self.asked.contains(&call.id) {
                remember(&mut self.asked, call.id.clone());
            }
        }
    }

    /// Reads a permission request, and tells whether the transcript would miss something without it.
    pub fn request(&mut self, params: &Fields, preset: &Preset) -> (Wish, bool) {
        let update = params.raw("toolCall").and_then(Fields::of).unwrap_or_default();
        let id = update.text("toolCallId").unwrap_or_default();
        let known = self.open.iter().find(|call| call.id == id).cloned();
        let first = known.is_none() && !id.is_empty();
        let mut call = known.unwrap_or_else(|| Call::new(&id));
        let had_patch = call.patch.is_some();
        call.learn(&update);
        let news = first || (call.patch.is_some() && !had_patch && update.raw("content").is_some());
        remember(&mut self.asked, id.into_owned());
        let mut wish = call.into_wish(preset);
        let options: Vec<Value> = params.get("options").unwrap_or_default();
        wish.ask.options = options.into_iter().filter_map(|option| serde_json::from_value(option).ok()).collect();
        if wish.ask.options.iter().filter(|option| option.kind == OptionKind::AllowOnce).count() > 1 {
            wish.intent = Intent::Question;
        }
        wish.ask.question = wish.intent == Intent::Question;
        (wish, news)
    }

    fn take(&mut self, id: &str) -> Option<Call> {
        self.open.remove(self.open.iter().rposition(|call| call.id == id)?)
    }
}

/// The edit that an update describes, if it is one of a tool that edits without its kind saying so.
pub fn disguised_edit(update: &Fields, preset: &Preset) -> Option<Ask> {
    let mut call = Call::default();
    preset.patch_tool.as_ref().filter(|_| update.text("kind").is_some_and(|kind| kind == "other"))?;
    call.learn(update);
    Some(call.into_wish(preset)).filter(|wish| wish.intent == Intent::Write).map(|wish| wish.ask)
}

fn remember<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == REMEMBERED {
        list.pop_front();
    }
    list.push_back(item);
}

impl Call {
    fn new(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    /// Adds what an update says. Paths only ever add up, so that a later, emptier update cannot hide one.
    fn learn(&mut self, update: &Fields) {
        if let Some(kind) = update.text("kind").filter(|_| self.kind != "execute") {
            self.kind = kind.into_owned();
        }
        if let Some(title) = update.text("title") {
            self.title = excerpt(&title);
        }
        let locations: Vec<Fields> = update.get("locations").unwrap_or_default();
        locations.iter().filter_map(|location| location.text("path")).for_each(|path| self.touch(&path));
        if let Some(content) = update.get::<Vec<Fields>>("content") {
            self.learn_content(&content);
        }
        if let Some(input) =
            update.get::<Value>("rawInput").filter(|input| input.as_object().is_none_or(|map| !map.is_empty()))
        {
            self.learn_input(&input);
        }
    }

    fn learn_content(&mut self, content: &[Fields]) {
        let diffs: Vec<_> = content.iter().filter_map(Diff::of).collect();
        diffs.iter().for_each(|diff| self.touch(&diff.path));
        if !diffs.is_empty() {
            self.patch = Some(excerpt(&diffs.iter().map(Diff::patch).collect::<String>()));
        }
        let text = content.iter().find_map(|item| Fields::of(item.raw("content")?)?.text("text"));
        self.text = text.map(|text| excerpt(&text)).or(self.text.take());
    }

    fn learn_input(&mut self, input: &Value) {
        let lists = ["files", "paths", "file_paths"].into_iter().filter_map(|key| input[key].as_array()).flatten();
        let listed = lists.filter_map(|item| item.as_str().or(item["path"].as_str()));
        PATH_KEYS.iter().filter_map(|key| input[key].as_str()).chain(listed).for_each(|path| self.touch(path));
        let patch = ["input", "patchText", "patch"].iter().filter_map(|key| input[key].as_str()).chain(input.as_str());
        for patch in patch.filter(|text| text.contains("*** Begin Patch")) {
            let paths = patch
                .lines()
                .filter_map(|line| PATCH_PATH_LINES.iter().find_map(|start| line.trim().strip_prefix(start)));
            paths.for_each(|path| self.touch(path.trim()));
            self.patch.get_or_insert_with(|| excerpt(patch));
        }
        if let Some(diff) = input["diff"].as_str() {
            self.patch.get_or_insert_with(|| excerpt(diff));
        }
        let words = |list: &Value| {
            list.as_array()?.iter().map(|word| Some(word.as_str()?.to_owned())).collect::<Option<Vec<_>>>()
        };
        let command = (["command", "cmd"].iter().find_map(|key| input[key].as_str()).map(str::to_owned))
            .or_else(|| shlex::try_join(words(&input["command"])?.iter().map(String::as_str)).ok())
            .or_else(|| Some(words(&input["commands"])?.join("\n")));
        self.command = command.or(self.command.take());
        self.input = Some(excerpt(&input.to_string()));
    }

    fn touch(&mut self, path: &str) {
        if !path.is_empty() && !self.paths.iter().rev().take(REMEMBERED).any(|known| known == path) {
            self.paths.push(path.to_owned());
        }
    }

    fn into_wish(mut self, preset: &Preset) -> Wish {
        let patches = preset.patch_tool.as_ref().is_some_and(|tool| self.title.split(':').next() == Some(tool));
        // Editing tools have a one-word `command` such as "create". Otherwise what a call shows outranks its kind.
        let runs = self.command.as_ref().is_some_and(|command| command.contains(char::is_whitespace));
        let intent = match self.kind.as_str() {
            "read" | "search" | "think" | "edit" | "delete" | "move" if runs => Intent::Execute,
            "read" | "search" | "think" if self.patch.is_some() => Intent::Write,
            "read" | "search" => Intent::Read,
            "edit" | "delete" | "move" => Intent::Write,
            "execute" => Intent::Execute,
            "think" => Intent::Think,
            "switch_mode" => Intent::Question,
            _ if patches => {
                self.title = format!("Edit {}", self.paths.join(", "));
                Intent::Write
            }
            _ => Intent::Other,
        };
        if self.kind == "search" && self.paths.is_empty() && preset.searches_stay_inside {
            self.paths.push(".".into());
        }
        let command =
            self.command.filter(|_| matches!(intent, Intent::Execute | Intent::Other)).or_else(|| {
                match preset.command_in {
                    _ if intent != Intent::Execute => None,
                    Some(CommandPlace::Title) => Some(self.title.clone()),
                    Some(CommandPlace::Content) => self.text.clone(),
                    None => None,
                }
            });
        let self_evident = command.is_some() || self.patch.is_some() || intent == Intent::Read;
        let title = [self.title, self.kind].into_iter().find(|text| !text.is_empty());
        let ask = Ask {
            title: title.unwrap_or_else(|| "a tool call".into()),
            tool_call_id: Some(self.id).filter(|id| !id.is_empty()),
            description: if intent == Intent::Question {
                self.text
            } else {
                self.input.or(self.text).filter(|_| !self_evident)
            },
            command,
            paths: self.paths,
            patch: self.patch,
            ..Ask::default()
        };
        Wish { intent, ask }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The wish in a request, after one earlier update of the same call.
    fn wish(agent: &str, earlier: Value, mut request: Value) -> (Intent, Vec<String>, Option<String>) {
        let mut calls = Calls::default();
        calls.progress("c", &serde_json::from_str(&earlier.to_string()).unwrap());
        request["toolCallId"] = "c".into();
        let params = json!({"toolCall": request}).to_string();
        let (wish, _) = calls.request(&serde_json::from_str(&params).unwrap(), Preset::or_plain(Some(agent)));
        (wish.intent, wish.ask.paths, wish.ask.command)
    }

    #[test]
    fn each_agents_way_of_stating_a_path_or_command_is_read() {
        let text = |text| json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        let (write, run) =
            (|path: &str| (Intent::Write, vec![path.into()], None), (Intent::Execute, vec![], Some("ls -l".into())));
        let patch = json!({"input": "*** Begin Patch\n*** Add File: /p/a\n+x\n*** End Patch"});
        assert_eq!(
            wish("cline", json!({}), json!({"title": "apply_patch: {", "kind": "other", "rawInput": patch})),
            write("/p/a")
        );
        assert_eq!(
            wish("codebuddy", json!({"kind": "edit"}), json!({"rawInput": {"file_path": "/p/b"}})),
            write("/p/b")
        );
        assert_eq!(wish("cline", json!({}), json!({"kind": "execute", "rawInput": {"commands": ["ls -l"]}})), run);
        assert_eq!(
            wish("gemini", json!({}), json!({"kind": "execute", "title": "ls -l", "content": text("[cwd]")})),
            run
        );
        assert_eq!(
            wish("kimi", json!({"kind": "execute", "content": text("{")}), json!({"content": text("ls -l")})),
            run
        );
        assert_eq!(wish("codex", json!({}), json!({"kind": "execute", "rawInput": {"command": ["ls", "-l"]}})), run);
        let earlier = json!({"kind": "read", "locations": [{"path": "/p/.env"}]});
        let request = json!({"locations": [], "rawInput": {}});
        assert_eq!(wish("opencode", earlier, request), (Intent::Read, vec!["/p/.env".into()], None));
    }

    #[test]
    fn a_tool_that_merely_carries_a_patch_is_not_an_edit() {
        let input = json!({"input": "*** Begin Patch\n*** Add File: /p/a"});
        assert_eq!(wish("cline", json!({}), json!({"title": "deploy: {", "rawInput": input})).0, Intent::Other);
    }
}
