//! What a tool call would do. Agents spread that over several updates and state it in different fields.

use std::collections::VecDeque;

use segue_acp::Fields;
use segue_model::{Action, Ask, OptionKind, excerpt, patch_excerpt};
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

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Call {
    id: String,
    kind: String,
    title: String,
    /// A later title may leave out the tool's server.
    first_title: Option<String>,
    paths: Vec<String>,
    command: Option<String>,
    patch: Option<String>,
    text: Option<String>,
    input: Option<String>,
    cwd: Option<String>,
    /// Every text of its content, short enough to name a directory.
    remarks: Vec<String>,
    tool: Option<String>,
    urls: Vec<String>,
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

    /// Notes that a call has completed. Returns it if it never asked.
    pub fn complete(&mut self, id: &str, update: &Fields, preset: &Preset) -> Option<Ask> {
        let mut call = self.take(id).unwrap_or_else(|| Call::new(id));
        if self.asked.iter().any(|asked| asked == id) {
            return None;
        }
        call.learn(update);
        Some(call.into_ask(preset))
            .filter(|ask| !matches!(ask.action, Action::Think | Action::Question | Action::Other))
    }

    /// A rejected call is watched, in case it completes all the same.
    pub fn reject(&mut self, ask: &Ask) {
        let Some(id) = &ask.tool_call_id else { return self.asked.clear() };
        self.asked.retain(|asked| asked != id);
        if ask.action == Action::Write && self.open.iter().all(|call| call.id != *id) {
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
    pub fn request(&mut self, params: &Fields, preset: &Preset) -> (Ask, bool) {
        let subject = params.raw("subject").and_then(Fields::of).unwrap_or_default();
        let update = tool_call_in(params).unwrap_or_default();
        let id = update.text("toolCallId").or(subject.text("toolCallId")).unwrap_or_default();
        let known = self.open.iter().find(|call| call.id == id).cloned();
        let first = known.is_none() && !id.is_empty();
        let mut call = known.unwrap_or_else(|| Call::new(&id));
        let had_patch = call.patch.is_some();
        call.learn(&update);
        let news = first || (call.patch.is_some() && !had_patch && update.raw("content").is_some());
        if let Some(command) = subject.get("command") {
            (call.kind, call.command) = ("execute".into(), Some(command));
        }
        if let Some(title) = params.text("title").filter(|_| call.title.is_empty()) {
            call.title = excerpt(&title);
        }
        call.text = params.text("description").map(|text| excerpt(&text)).or(call.text);
        remember(&mut self.asked, id.into_owned());
        let mut ask = call.into_ask(preset);
        let options: Vec<Value> = params.get("options").unwrap_or_default();
        ask.options = options.into_iter().filter_map(|option| serde_json::from_value(option).ok()).collect();
        let has_alternatives = ask.options.iter().filter(|option| option.kind == OptionKind::AllowOnce).count() > 1;
        if has_alternatives && !matches!(ask.action, Action::Run | Action::Write | Action::Fetch | Action::Tool) {
            ask.action = Action::Question;
        }
        (ask, news)
    }

    fn take(&mut self, id: &str) -> Option<Call> {
        self.open.remove(self.open.iter().rposition(|call| call.id == id)?)
    }
}

/// The tool call that a permission request is about.
pub fn tool_call_in<'a>(params: &Fields<'a>) -> Option<Fields<'a>> {
    Fields::of(params.raw("toolCall").or_else(|| Fields::of(params.raw("subject")?)?.raw("toolCall"))?)
}

/// The edit that an update describes, if it is one of a tool that edits without its kind saying so.
pub fn disguised_edit(update: &Fields, preset: &Preset) -> Option<Ask> {
    let mut call = Call::default();
    preset.patch_tool.as_ref().filter(|_| update.text("kind").is_some_and(|kind| kind == "other"))?;
    call.learn(update);
    Some(call.into_ask(preset)).filter(|ask| ask.action == Action::Write)
}

/// A call of an MCP tool that goes through Segue.
pub fn ask_for_tool(tool: String, arguments: &Value) -> Ask {
    let mut call = Call { title: tool.clone(), tool: Some(tool), ..Call::default() };
    call.learn_input(arguments);
    call.patch = None;
    Ask { options: Ask::yes_or_no("Allow", "Reject").options, ..call.into_ask(Preset::or_plain(None)) }
}

/// `mcp__SERVER__TOOL` as `SERVER/TOOL`.
fn prefixed(name: &str) -> Option<String> {
    let (server, tool) =
        name.strip_prefix("mcp__").filter(|name| !name.contains(char::is_whitespace))?.split_once("__")?;
    Some(format!("{server}/{tool}"))
}

fn joined(fields: &Value) -> Option<String> {
    let part = |names: [&str; 2]| names.iter().find_map(|name| fields[name].as_str());
    Some(format!("{}/{}", part(["server", "server_name"])?, part(["tool", "tool_name"])?))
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
            self.first_title.get_or_insert_with(|| segue_model::head(&title, 200).into());
        }
        let meta = update.get::<Value>("_meta").unwrap_or_default();
        let served = meta.as_object().into_iter().flatten().find_map(|(_, own)| joined(&own["mcp"]));
        let names = [
            update.text("name"),
            meta["toolName"].as_str().map(Into::into),
            update.text("title").filter(|_| self.command.is_none() && self.kind != "execute"),
        ];
        self.tool = self.tool.take().or(served).or(names.iter().flatten().find_map(|name| prefixed(name)));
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
        let changes = content.iter().filter_map(|item| item.get::<Vec<Fields>>("changes")).flatten();
        changes
            .flat_map(|change| [change.text("path"), change.text("oldPath")])
            .flatten()
            .for_each(|path| self.touch(&path));
        let given = content.iter().filter_map(|item| Fields::of(item.raw("patch")?)?.get::<String>("text"));
        let patch: String = diffs.iter().map(Diff::patch).chain(given).collect();
        if !patch.is_empty() {
            self.patch = Some(patch_excerpt(&patch));
        }
        let text = content.iter().find_map(|item| Fields::of(item.raw("content")?)?.text("text"));
        let texts = content.iter().filter_map(|item| Fields::of(item.raw("content")?)?.text("text"));
        self.remarks = texts.take(4).map(|text| segue_model::head(&text, 1000).to_owned()).collect();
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
            self.patch.get_or_insert_with(|| patch_excerpt(patch));
        }
        if let Some(diff) = input["diff"].as_str() {
            self.patch.get_or_insert_with(|| patch_excerpt(diff));
        }
        let words = |list: &Value| {
            list.as_array()?.iter().map(|word| Some(word.as_str()?.to_owned())).collect::<Option<Vec<_>>>()
        };
        let command = (["command", "cmd"].iter().find_map(|key| input[key].as_str()).map(str::to_owned))
            .or_else(|| shlex::try_join(words(&input["command"])?.iter().map(String::as_str)).ok())
            .or_else(|| Some(words(&input["commands"])?.join("\n")));
        self.command = command.or(self.command.take());
        self.cwd = ["cwd", "workdir", "directory", "dir_path"]
            .iter()
            .find_map(|key| input[key].as_str())
            .map(str::to_owned)
            .or(self.cwd.take());
        // A tool's own arguments could have these names too, so they count only where there are no others.
        let is_envelope = |fields: &serde_json::Map<String, Value>| {
            fields.keys().all(|key| matches!(&**key, "server" | "tool" | "arguments" | "toolName" | "params"))
        };
        if input.as_object().is_some_and(is_envelope) {
            self.tool = self.tool.take().or(joined(input)).or(input["toolName"].as_str().and_then(prefixed));
        }
        let listed = ["urls", "requests"]
            .iter()
            .filter_map(|key| input[key].as_array())
            .flatten()
            .filter_map(|item| item.as_str().or(item["url"].as_str()));
        let mentioned =
            input["prompt"].as_str().into_iter().flat_map(str::split_whitespace).filter(|word| word.contains("://"));
        self.urls = input["url"].as_str().into_iter().chain(listed).chain(mentioned).map(excerpt).collect();
        self.input = Some(excerpt(&input.to_string()));
    }

    fn touch(&mut self, path: &str) {
        if !path.is_empty() && !self.paths.iter().rev().take(REMEMBERED).any(|known| known == path) {
            self.paths.push(path.to_owned());
        }
    }

    fn into_ask(mut self, preset: &Preset) -> Ask {
        let patches = preset.patch_tool.as_ref().is_some_and(|tool| self.title.split(':').next() == Some(tool));
        // Editing tools have a one-word `command` such as "create". Otherwise what a call shows outranks its kind.
        let runs = self.command.as_ref().is_some_and(|command| command.contains(char::is_whitespace));
        // Where a tool's name has no mark of MCP, a title that is one word with this sign in it is taken for one.
        let is_name = |title: &String| {
            preset.tool_joint.is_some_and(|sign| title.contains(sign))
                && title.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        let guessed = self.first_title.take().into_iter().chain([self.title.clone()]).find(is_name);
        let tool = self.tool.take().or(guessed.filter(|_| matches!(&*self.kind, "" | "other") && self.patch.is_none()));
        let action = match self.kind.as_str() {
            _ if tool.is_some() => Action::Tool,
            "fetch" if !runs => Action::Fetch,
            "read" | "search" | "think" | "edit" | "delete" | "move" if runs => Action::Run,
            "read" | "search" | "think" if self.patch.is_some() => Action::Write,
            "read" | "search" => Action::Read,
            "edit" | "delete" | "move" => Action::Write,
            "execute" => Action::Run,
            "think" => Action::Think,
            "switch_mode" => Action::Question,
            _ if patches => {
                self.title = format!("Edit {}", self.paths.join(", "));
                Action::Write
            }
            _ => Action::Other,
        };
        if self.kind == "search" && self.paths.is_empty() && preset.searches_stay_inside {
            self.paths.push(".".into());
        }
        let command = self.command.filter(|_| matches!(action, Action::Run | Action::Other)).or_else(|| {
            match preset.command_in {
                _ if action != Action::Run => None,
                Some(CommandPlace::Title) => Some(self.title.clone()),
                Some(CommandPlace::Content) => self.text.clone(),
                None => None,
            }
        });
        let stated = |remark: &String| {
            let rest = preset.cwd_after.iter().find_map(|start| remark.strip_prefix(start))?;
            Some(rest.split_once("] (").map_or(rest.strip_suffix(']').unwrap_or(rest), |(dir, _)| dir).to_owned())
        };
        let remarks = self.remarks.iter().skip(usize::from(preset.command_in == Some(CommandPlace::Content)));
        let cwd = self.cwd.or(remarks.filter_map(stated).next()).filter(|_| command.is_some());
        let self_evident = command.is_some() || self.patch.is_some() || action == Action::Read;
        let title = [self.title, self.kind].into_iter().find(|text| !text.is_empty());
        Ask {
            action,
            cwd,
            tool,
            urls: if action == Action::Fetch { self.urls } else { vec![] },
            title: title.unwrap_or_else(|| "a tool call".into()),
            tool_call_id: Some(self.id).filter(|id| !id.is_empty()),
            description: if action == Action::Question {
                self.text
            } else {
                self.input.or(self.text).filter(|_| !self_evident)
            },
            command,
            paths: self.paths,
            patch: self.patch,
            ..Ask::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The wish in a request, after one earlier update of the same call.
    fn wish(agent: &str, earlier: Value, mut request: Value) -> (Action, Vec<String>, Option<String>) {
        let mut calls = Calls::default();
        calls.progress("c", &serde_json::from_str(&earlier.to_string()).unwrap());
        request["toolCallId"] = "c".into();
        let params = json!({"toolCall": request}).to_string();
        let (ask, _) = calls.request(&serde_json::from_str(&params).unwrap(), Preset::or_plain(Some(agent)));
        (ask.action, ask.paths, ask.command)
    }

    #[test]
    fn each_agents_way_of_stating_a_path_or_command_is_read() {
        let text = |text| json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        let (write, run) =
            (|path: &str| (Action::Write, vec![path.into()], None), (Action::Run, vec![], Some("ls -l".into())));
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
        assert_eq!(wish("opencode", earlier, request), (Action::Read, vec!["/p/.env".into()], None));
    }

    #[test]
    fn a_tool_that_merely_carries_a_patch_is_not_an_edit() {
        let input = json!({"input": "*** Begin Patch\n*** Add File: /p/a"});
        assert_eq!(wish("cline", json!({}), json!({"title": "deploy: {", "rawInput": input})).0, Action::Other);
    }
}
